#pragma once

#include <array>
#include <bit>

#include "execute/cpu/arena.hpp"
#include "execute/cpu/listing.hpp"
#include "execute/executor.hpp"
#include "group/transport/transport.hpp"
#include "group/wait.hpp"

namespace peerloom::execute::cpu {

/// One rank's part in a call, whatever the plan: the call's tag and half, and its headers.
class Frame {
 public:
  Frame(group::Member& member, const Arena& arena) : member_(member), arena_(arena), rank_(member.rank()) {}

  void begin(const Work& work) {
    const std::uint64_t number = member_.begin(work.call);
    tag_ = tag_of(work.call, number);
    halves_ = arena_.halves(number);
    buffers_[0][index_of(rank_)] = work.input;
    buffers_[1][index_of(rank_)] = work.output;
  }

  /// `add(greeting)` writes what the kind of call has beyond the buffers' addresses.
  template <class Add>
  void greet(int peer, const Work& work, Add&& add) {
    Header& header = half(peer).headers[index_of(rank_)];
    if (member_.is_remote(peer)) [[unlikely]] {
      Greeting greeting{};
      add(greeting);
      deliver({&header.greeting, std::as_bytes(std::span(&greeting, 1)),
               std::array{group::FarUpdate{&header.tag, tag_}}});
      return;
    }
    if (work.input_at) header.greeting.input = std::bit_cast<std::byte*>(work.input_at.seen_by(peer));
    if (work.output_at) header.greeting.output = std::bit_cast<std::byte*>(work.output_at.seen_by(peer));
    add(header.greeting);
    // Pairs with `hear`, and publishes the caller's buffers too.
    header.tag.store(tag_, std::memory_order_release);
    member_.nudge(peer);
  }

  const Greeting& hear(int peer) {
    const Header& header = half(rank_).headers[index_of(peer)];
    group::await(member_, {.peer = peer},
                 [&, tag = tag_] { return header.tag.load(std::memory_order_acquire) == tag; });
    buffers_[0][index_of(peer)] = header.greeting.input;
    buffers_[1][index_of(peer)] = header.greeting.output;
    return header.greeting;
  }

  void deliver(const group::Delivery& delivery) const {
    if (!arena_.transport()->put(delivery)) member_.check();
  }
  void fetch(std::span<std::byte> to, const void* from) const {
    if (!arena_.transport()->get(to, from)) member_.check();
  }

  group::Member& member() const { return member_; }
  const Room& room() const { return arena_.room(); }
  int rank() const { return rank_; }
  std::uint64_t tag() const { return tag_; }
  bool out_of_place() const { return buffers_[0][index_of(rank_)] != buffers_[1][index_of(rank_)]; }
  const Half& half(int rank) const { return halves_[rank]; }
  std::byte* buffer(const Operand& operand) const {
    return buffers_[operand.buffer == plan::Buffer::output ? 1 : 0][index_of(operand.rank)];
  }

 private:
  group::Member& member_;
  const Arena& arena_;
  int rank_;
  std::uint64_t tag_ = 0;
  const Half* halves_ = nullptr;
  /// Each rank's input, and each rank's output.
  std::array<std::array<std::byte*, max_ranks>, 2> buffers_{};
};

}  // namespace peerloom::execute::cpu
