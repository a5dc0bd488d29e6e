#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <vector>

#include "backend/cpu/reduce.hpp"
#include "backend/cpu/stream.hpp"
#include "execute/cpu/frame.hpp"
#include "plan/collective.hpp"

namespace peerloom::execute::cpu {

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

/// Runs the steps of one plan within a call. `Layout` says where the caller's chunks lie.
template <class Layout>
class Interpreter {
 public:
  Interpreter(Frame& frame, const plan::Plan& plan, const group::Call& call)
      : frame_(frame),
        member_(frame.member()),
        listing_(plan, frame.rank(), call.kind),
        footprint_(plan),
        depth_(static_cast<std::size_t>(plan.depth)),
        chunks_per_copy_(static_cast<std::size_t>(plan.scratch_chunks)),
        blocks_(static_cast<std::size_t>(plan::input_blocks(plan) + plan::output_blocks(plan))),
        reducer_(call.kind == group::Call::Kind::scaled ? backend::cpu::scaled_reducer(call.type)
                                                        : backend::cpu::reducer(call.type, call.op)) {
    std::size_t most = 0;
    for (const Instruction& step : listing_.instructions) {
      most = std::max({most, step.sources.size(), step.destinations.size() + 1});
    }
    sources_.resize(most);
    destinations_.resize(most);
    factors_.resize(most);
    if (footprint_.packet_chunks != 0) {
      unpacked_stride_ = frame.room().packet_bytes / footprint_.packet_chunks / 64 * 64 + 64;
      unpacked_.resize((most + 1) * unpacked_stride_);
    }
    recut(0);
  }

  const Listing& listing() const { return listing_; }

  const Cut& cut_for(std::size_t block_bytes) {
    if (block_bytes != cut_.block_bytes) recut(block_bytes);
    return cut_;
  }

  /// Runs all rounds, from `begin` in each chunk. `factors` are by origin, for a pre-multiplied sum.
  void run(const Layout& layout, std::size_t begin, const std::uint64_t* factors = nullptr) {
    const std::size_t iterations = cut_.rounds + listing_.last_stage;
    for (std::size_t iteration = 0; iteration < iterations; ++iteration) {
      for (const Instruction& step : listing_.instructions) {
        round_ = iteration - step.stage;
        if (round_ >= cut_.rounds) continue;
        switch (step.kind) {
          case Instruction::Kind::copy:
          case Instruction::Kind::reduce: move(step, layout, begin + round_ * cut_.piece, factors); break;
          case Instruction::Kind::signal: signal(step); break;
          case Instruction::Kind::wait: wait(step); break;
          case Instruction::Kind::hear:
            for (const plan::Flag& flag : step.flags) frame_.hear(flag.peer);
            break;
          case Instruction::Kind::put:
          case Instruction::Kind::get:
          case Instruction::Kind::far_signal: cross(step, layout, begin + round_ * cut_.piece); break;
        }
      }
    }
  }

 private:
  static constexpr auto acquire = std::memory_order_acquire;
  static constexpr auto release = std::memory_order_release;

  void recut(std::size_t block_bytes) {
    cut_ = cut_message(footprint_, block_bytes, frame_.room());
    packets_per_chunk_ = divide_up(cut_.piece, Packet::capacity);
    long_ = footprint_.packet_chunks == 0 &&
            block_bytes * blocks_ >= backend::cpu::streaming_threshold(member_.size());
  }

  void signal(const Instruction& step) {
    if (round_ + step.distance >= cut_.rounds) return;
    for (const plan::Flag& to : step.flags) {
      Flag& flag = frame_.half(to.peer).flags[index_of(to.index)];
      // Both pair with the loads in `wait`. Who sees this call's tag sees no earlier call's count.
      flag.rounds.store(round_ + 1, release);
      flag.tag.store(frame_.tag(), release);
      member_.nudge(to.peer);
    }
  }

  void wait(const Instruction& step) {
    if (round_ < step.distance) return;
    for (const plan::Flag& from : step.flags) {
      const Flag& flag = frame_.half(frame_.rank()).flags[index_of(from.index)];
      group::await(member_, {.peer = from.peer}, [&, tag = frame_.tag(), round = round_ - step.distance] {
        return flag.tag.load(acquire) == tag && flag.rounds.load(acquire) > round;
      });
    }
  }

  std::byte* address(const Operand& operand, const Layout& layout, std::size_t offset) const {
    if (operand.buffer == plan::Buffer::scratch) {
      const std::size_t copy = round_ < depth_ ? round_ : round_ % depth_;
      return frame_.half(operand.rank).scratch + (copy * chunks_per_copy_ + operand.index) * cut_.piece;
    }
    return frame_.buffer(operand) + layout.start(operand) + offset;
  }

  Packet* packets_of(const Operand& operand) const {
    return &frame_.half(operand.rank).packets[operand.index * packets_per_chunk_];
  }

  /// An empty chunk takes one packet too, so that every call is heard.
  void send(const Operand& to, const std::byte* data, std::size_t bytes) {
    const std::uint64_t tag = frame_.tag();
    Packet* packet = packets_of(to);
    for (; bytes > Packet::capacity; bytes -= Packet::capacity, data += Packet::capacity, ++packet) {
      std::memcpy(packet->payload.data(), data, Packet::capacity);
      packet->tag.store(tag, release);  // Pairs with `receive`.
    }
    copy_payload(packet->payload.data(), data, bytes);
    packet->tag.store(tag, release);
    member_.nudge(to.rank);
  }

  /// Returns the chunk's data, which is put together in `spare` if it takes several packets.
  const std::byte* receive(const Operand& from, std::size_t bytes, std::byte* spare) {
    const Packet* const first = packets_of(from);
    const Packet* const last = first + (bytes == 0 ? 0 : (bytes - 1) / Packet::capacity);
    // Every tag is read each time, so that the lines travel together.
    group::await(member_, {}, [first, last, tag = frame_.tag()] {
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

  std::size_t bytes_of(const Instruction& step, const Layout& layout, std::size_t offset) const {
    const std::size_t length = layout.length(step.extent);
    return std::min(length - std::min(length, offset), cut_.piece);
  }

  [[gnu::noinline]] void cross(const Instruction& step, const Layout& layout, std::size_t offset) {
    group::Delivery delivery;
    if (step.kind != Instruction::Kind::far_signal) {
      std::byte* const to = address(step.destinations.front(), layout, offset);
      const std::byte* const from = address(step.sources.front(), layout, offset);
      const std::size_t bytes = bytes_of(step, layout, offset);
      if (step.kind == Instruction::Kind::get && bytes != 0) frame_.fetch({to, bytes}, from);
      if (step.kind == Instruction::Kind::put)
        delivery = {.to = to, .data = {from, bytes}, .confirmed = step.confirmed};
    }
    if (step.flags.empty() || round_ + step.distance >= cut_.rounds) {
      if (!delivery.data.empty()) frame_.deliver(delivery);
      return;
    }
    for (const plan::Flag& to : step.flags) {
      Flag& flag = frame_.half(to.peer).flags[index_of(to.index)];
      const std::array updates{group::FarUpdate{&flag.rounds, round_ + 1},
                               group::FarUpdate{&flag.tag, frame_.tag()}};
      delivery.updates = updates;
      frame_.deliver(delivery);
    }
  }

  void move(const Instruction& step, const Layout& layout, std::size_t offset, const std::uint64_t* factors) {
    const std::size_t bytes = bytes_of(step, layout, offset);
    backend::cpu::Operands operands{sources_.data(), destinations_.data(), 0, 0, bytes, factors_.data()};
    std::byte* spare = unpacked_.data();
    for (const Operand& from : step.sources) {
      const bool packed = from.buffer == plan::Buffer::packets;
      if (factors != nullptr) factors_[index_of(operands.source_count)] = factors[from.origin];
      sources_[index_of(operands.source_count++)] =
          packed ? receive(from, bytes, spare) : address(from, layout, offset);
      if (packed) spare += unpacked_stride_;
    }
    for (const Operand& to : step.destinations)
      destinations_[index_of(operands.destination_count++)] = address(to, layout, offset);

    if (long_ && step.final_outputs != 0 && frame_.out_of_place()) [[unlikely]] {
      if (step.kind == Instruction::Kind::copy)
        return backend::cpu::stream_copy(operands, step.final_outputs);
      return backend::cpu::stream_reduction(reducer_, operands, step.completes ? member_.size() : 1,
                                            step.final_outputs);
    }
    if (step.kind == Instruction::Kind::copy) {
      for (const Operand& to : step.packets) send(to, sources_[0], bytes);
      if (operands.destination_count != 0 && bytes != 0) backend::cpu::copy(operands);
      return;
    }
    if (operands.destination_count == 0) destinations_[index_of(operands.destination_count++)] = spare;
    if (bytes != 0) reducer_(operands, step.completes ? member_.size() : 1);
    for (const Operand& to : step.packets) send(to, destinations_[0], bytes);
  }

  Frame& frame_;
  group::Member& member_;
  Listing listing_;
  Footprint footprint_;
  std::size_t depth_;
  std::size_t chunks_per_copy_;
  /// Of the input and the output together.
  std::size_t blocks_;
  backend::cpu::Reducer reducer_;

  // Kept while the message's size stays the same.
  Cut cut_;
  std::size_t packets_per_chunk_ = 0;
  /// The buffers do not fit the caches.
  bool long_ = false;

  // Of the step in hand.
  std::size_t round_ = 0;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
  std::vector<std::uint64_t> factors_;
  std::size_t unpacked_stride_ = 0;
  std::vector<std::byte> unpacked_;
};

}  // namespace peerloom::execute::cpu
