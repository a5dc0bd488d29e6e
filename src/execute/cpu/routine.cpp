#include "execute/cpu/routine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/cpu/reduce.hpp"
#include "execute/cpu/listing.hpp"
#include "group/wait.hpp"

namespace peerloom::execute::cpu {
namespace {

using plan::Buffer;

constexpr auto acquire = std::memory_order_acquire;
constexpr auto release = std::memory_order_release;

/// Copies at most a packet's payload, with no call and no loop.
inline void copy_payload(std::byte* to, const std::byte* from, std::size_t bytes) {
  const auto ends = [&](auto width) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes >= 32) {
    ends(std::integral_constant<std::size_t, 32>());
  } else if (bytes >= 16) {
    ends(std::integral_constant<std::size_t, 16>());
  } else if (bytes != 0) {
    std::memcpy(to, from, bytes);
  }
}

class Interpreter final : public Routine {
 public:
  Interpreter(group::Member& member, const Arena& arena, const plan::Plan& plan, const group::Call& call)
      : member_(member),
        arena_(arena),
        rank_(member.rank()),
        listing_(plan, rank_),
        footprint_(plan),
        depth_(static_cast<std::size_t>(plan.depth)),
        chunks_per_copy_(static_cast<std::size_t>(plan.scratch_chunks)),
        reducer_(backend::cpu::reducer(call.type, call.op)) {
    if (static_cast<std::size_t>(plan.flags) > arena.half(0, 0).flags.size()) {
      throw InvalidArgument(fmt::format("the plan has {} flags, and the CPU executor has room for {}",
                                        plan.flags, arena.half(0, 0).flags.size()));
    }
    std::size_t most = 0;
    for (const Instruction& step : listing_.instructions) {
      most = std::max({most, step.sources.size(), step.destinations.size() + 1});
    }
    sources_.resize(most);
    destinations_.resize(most);
    if (footprint_.packet_chunks != 0) {
      unpacked_stride_ = arena.room().packet_bytes / footprint_.packet_chunks / 64 * 64 + 64;
      unpacked_.resize((most + 1) * unpacked_stride_);
    }
    recut(0);
  }

  void run(const Work& work) override {
    if (work.block_bytes != cut_.block_bytes) recut(work.block_bytes);
    buffers_[0][index_of(rank_)] = work.input;
    buffers_[1][index_of(rank_)] = work.output;
    for (std::size_t call = 0; call < cut_.calls; ++call) {
      number_ = member_.begin(work.call);
      tag_ = tag_of(work.call, number_);
      for (const int peer : listing_.greeted) greet(peer, work);
      run_rounds(call * cut_.span());
      for (const int peer : listing_.unheard) hear(peer);
    }
  }

 private:
  static std::size_t index_of(int rank) { return static_cast<std::size_t>(rank); }
  Half& half(int rank) const { return arena_.half(rank, number_); }

  void recut(std::size_t block_bytes) {
    cut_ = cut_message(footprint_, block_bytes, arena_.room());
    packets_per_chunk_ = divide_up(cut_.piece, Packet::capacity);
  }

  void run_rounds(std::size_t begin) {
    const std::size_t iterations = cut_.rounds + listing_.last_stage;
    for (std::size_t iteration = 0; iteration < iterations; ++iteration) {
      for (const Instruction& step : listing_.instructions) {
        round_ = iteration - step.stage;
        if (round_ >= cut_.rounds) continue;
        switch (step.kind) {
          case Instruction::Kind::copy:
          case Instruction::Kind::reduce: move(step, begin + round_ * cut_.piece); break;
          case Instruction::Kind::signal: signal(step); break;
          case Instruction::Kind::wait: wait(step); break;
          case Instruction::Kind::hear:
            for (const plan::Flag& flag : step.flags) hear(flag.peer);
            break;
        }
      }
    }
  }

  void greet(int peer, const Work& work) {
    Header& header = half(peer).headers[index_of(rank_)];
    if (work.input_at) {
      header.input = std::bit_cast<std::byte*>(work.input_at.seen_by(peer));
      header.output = std::bit_cast<std::byte*>(work.output_at.seen_by(peer));
    }
    header.tag.store(tag_, release);  // Pairs with `hear`, and publishes the caller's buffers too.
    member_.nudge(peer);
  }

  void hear(int peer) {
    const Header& header = half(rank_).headers[index_of(peer)];
    group::await(member_, {.peer = peer}, [&, tag = tag_] { return header.tag.load(acquire) == tag; });
    buffers_[0][index_of(peer)] = header.input;
    buffers_[1][index_of(peer)] = header.output;
  }

  void signal(const Instruction& step) {
    if (round_ + step.distance >= cut_.rounds) return;
    for (const plan::Flag& to : step.flags) {
      Flag& flag = half(to.peer).flags[index_of(to.index)];
      // Both pair with the loads in `wait`. Who sees this call's tag sees no earlier call's count.
      flag.rounds.store(round_ + 1, release);
      flag.tag.store(tag_, release);
      member_.nudge(to.peer);
    }
  }

  void wait(const Instruction& step) {
    if (round_ < step.distance) return;
    for (const plan::Flag& from : step.flags) {
      const Flag& flag = half(rank_).flags[index_of(from.index)];
      group::await(member_, {.peer = from.peer}, [&, tag = tag_, round = round_ - step.distance] {
        return flag.tag.load(acquire) == tag && flag.rounds.load(acquire) > round;
      });
    }
  }

  std::byte* address(const Operand& operand, std::size_t offset) const {
    if (operand.buffer == Buffer::scratch) {
      const std::size_t copy = round_ < depth_ ? round_ : round_ % depth_;
      return half(operand.rank).scratch() + (copy * chunks_per_copy_ + operand.index) * cut_.piece;
    }
    return buffers_[operand.buffer == Buffer::output ? 1 : 0][index_of(operand.rank)] +
           operand.block * cut_.block_bytes + operand.index * cut_.chunk_bytes + offset;
  }

  Packet* packets_of(const Operand& operand) const {
    return &half(operand.rank).packets[operand.index * packets_per_chunk_];
  }

  /// An empty chunk takes one packet too, so that every call is heard.
  void send(const Operand& to, const std::byte* data, std::size_t bytes) {
    Packet* packet = packets_of(to);
    for (; bytes > Packet::capacity; bytes -= Packet::capacity, data += Packet::capacity, ++packet) {
      std::memcpy(packet->payload.data(), data, Packet::capacity);
      packet->tag.store(tag_, release);  // Pairs with `receive`.
    }
    copy_payload(packet->payload.data(), data, bytes);
    packet->tag.store(tag_, release);
    member_.nudge(to.rank);
  }

  /// Returns the chunk's data, which is put together in `spare` if it takes several packets.
  const std::byte* receive(const Operand& from, std::size_t bytes, std::byte* spare) {
    const Packet* const first = packets_of(from);
    const Packet* const last = first + (bytes == 0 ? 0 : (bytes - 1) / Packet::capacity);
    // Every tag is read each time, so that the lines travel together.
    group::await(member_, {}, [first, last, tag = tag_] {
      bool all = true;
      for (const Packet* packet = first; packet <= last; ++packet) all &= packet->tag.load(acquire) == tag;
      return all;
    });
    if (first == last) return first->payload.data();
    std::byte* to = spare;
    for (const Packet* packet = first; packet <= last; ++packet, to += Packet::capacity) {
      std::memcpy(to, packet->payload.data(), Packet::capacity);
    }
    return spare;
  }

  void move(const Instruction& step, std::size_t offset) {
    const std::size_t start = step.part * cut_.chunk_bytes;
    const std::size_t length =
        std::min(cut_.block_bytes - std::min(cut_.block_bytes, start), cut_.chunk_bytes);
    const std::size_t bytes = std::min(length - std::min(length, offset), cut_.piece);

    backend::cpu::Operands operands{sources_.data(), destinations_.data(), 0, 0, bytes};
    std::byte* spare = unpacked_.data();
    for (const Operand& from : step.sources) {
      const bool packed = from.buffer == Buffer::packets;
      sources_[index_of(operands.source_count++)] =
          packed ? receive(from, bytes, spare) : address(from, offset);
      if (packed) spare += unpacked_stride_;
    }
    for (const Operand& to : step.destinations)
      destinations_[index_of(operands.destination_count++)] = address(to, offset);

    if (step.kind == Instruction::Kind::copy) {
      for (const Operand& to : step.packets) send(to, sources_[0], bytes);
      if (operands.destination_count != 0 && bytes != 0) backend::cpu::copy(operands);
      return;
    }
    if (operands.destination_count == 0) destinations_[index_of(operands.destination_count++)] = spare;
    if (bytes != 0) reducer_(operands, step.completes ? member_.size() : 1);
    for (const Operand& to : step.packets) send(to, destinations_[0], bytes);
  }

  group::Member& member_;
  const Arena& arena_;
  int rank_;
  Listing listing_;
  Footprint footprint_;
  std::size_t depth_;
  std::size_t chunks_per_copy_;
  backend::cpu::Reducer reducer_;

  // Kept while the message's size stays the same.
  Cut cut_;
  std::size_t packets_per_chunk_ = 0;

  // Of the call and the step in hand.
  std::uint64_t number_ = 0;
  std::uint64_t tag_ = 0;
  std::size_t round_ = 0;
  /// Each rank's input, and each rank's output.
  std::array<std::array<std::byte*, max_ranks>, 2> buffers_{};
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
  std::size_t unpacked_stride_ = 0;
  std::vector<std::byte> unpacked_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(group::Member& member, const Arena& arena, const plan::Plan& plan,
                                      const group::Call& call) {
  return std::make_unique<Interpreter>(member, arena, plan, call);
}

}  // namespace peerloom::execute::cpu
