#pragma once

#include "peerloom/device/detail/call.hpp"

namespace peerloom::detail {

/// What the headers of a plan's call carry beyond its description, and what a block keeps of them.
/// Each peer's header is handled by one thread: see `Call::greeted`.
template <class Plan>
class Greetings {
  using Element = typename Plan::Element;
  static constexpr int ranks = Plan::ranks;
  static constexpr bool scaled = Plan::op == Op::scaled_sum;

  /// The words of a header. A plan sends as many as it needs.
  enum Word { input = 2, output, factor, sent_bytes = factor, expected_bytes, demand };
  static constexpr int words = Plan::uneven   ? demand + 1
                               : scaled       ? factor + 1
                               : Plan::direct ? output + 1
                                              : input;
  /// In a demand, beside the bytes of the rank's longest block.
  static constexpr u64 staging = 1ULL << 63;

 public:
  using Parameter = Arguments<Plan::uneven ? 5 * ranks + 2 : Plan::direct ? 3 * ranks : ranks>;

  /// Whether the steps need the headers, so that every block awaits them first.
  static constexpr bool come_first = words > input;

  /// By rank. With a count per rank, an output is known by this rank's block of it.
  struct Heard {
    char* inputs[ranks];
    char* outputs[ranks];
    /// The last is one, for a value that has had its factors.
    u64 factors[scaled ? ranks + 1 : 1];
    u64 demands[Plan::uneven ? ranks : 1];
  };
  static PEERLOOM_INLINE Heard& heard() { return *block_storage<Heard, 1>(); }

  PEERLOOM_INLINE explicit Greetings(const Parameter& parameter)
      : launch_(parameter.launch), addresses_(parameter.addresses) {}

  PEERLOOM_INLINE void send(Call& call, int peer) const {
    u64 header[words];
    compose(header, peer);
    if constexpr (Plan::remote != 0) {
      if ((Plan::remote >> peer & 1) != 0) return call.post_header(addresses_[peer], header);
    }
    // Releases what earlier kernels did with the buffers, to the load in `receive`.
    if constexpr (Plan::direct) fence();
    call.send_header(addresses_[peer], header);
  }

  /// If headers come first, a rank greets itself too, so that all ranks can be looked up alike.
  PEERLOOM_INLINE void receive(Call& call, int peer) const {
    u64 header[words];
    if (come_first && peer == launch_.self.rank) {
      compose(header, peer);
    } else {
      call.receive_header(peer, header);
      if constexpr (Plan::direct) load_acquire(&header_in(launch_.self.arena, call.call(), peer)->low);
    }
    if constexpr (Plan::direct) {
      heard().inputs[peer] = reinterpret_cast<char*>(header[input]);
      heard().outputs[peer] = reinterpret_cast<char*>(header[output]);
    }
    if constexpr (scaled) {
      heard().factors[peer] = header[factor];
      if (peer == 0) heard().factors[ranks] = unit_factor<Element>();
    }
    if constexpr (Plan::uneven) {
      heard().demands[peer] = header[demand];
      if (call.given_up()) return;
      if (header[sent_bytes] != bytes_from(peer)) {
        call.fail(Fault::expected_count, peer, bytes_from(peer), header[sent_bytes]);
      } else if (header[expected_bytes] != bytes_to(peer)) {
        call.fail(Fault::sent_count, peer, bytes_to(peer), header[expected_bytes]);
      }
    }
  }

  // With a count per rank.

  PEERLOOM_INLINE char* output_block(u32 block) const { return addresses_[3 * ranks + block]; }
  PEERLOOM_INLINE char* input_block(u32 block) const { return addresses_[4 * ranks + 1 + block]; }
  PEERLOOM_INLINE u64 bytes_from(u32 peer) const { return output_block(peer + 1) - output_block(peer); }
  PEERLOOM_INLINE u64 bytes_to(u32 peer) const {
    const u32 block = Plan::input_blocks == 1 ? 0 : peer;
    return input_block(block + 1) - input_block(block);
  }

  /// What all ranks together ask for.
  struct Demand {
    u64 longest = 0;
    bool staged = false;
  };
  static PEERLOOM_INLINE Demand joint_demand() {
    Demand all;
#pragma unroll 1
    for (const u64 word : heard().demands) {
      all.longest = (word & ~staging) > all.longest ? word & ~staging : all.longest;
      all.staged |= (word & staging) != 0;
    }
    return all;
  }

 private:
  PEERLOOM_INLINE void compose(u64 (&header)[words], int peer) const {
    header[0] = launch_.call[0];
    header[1] = launch_.call[1];
    if constexpr (come_first) {
      header[input] = Plan::direct ? reinterpret_cast<u64>(addresses_[ranks + peer]) : 0;
      header[output] = Plan::direct ? reinterpret_cast<u64>(addresses_[2 * ranks + peer]) : 0;
    }
    if constexpr (scaled) {
      header[factor] = launch_.factor_at == nullptr
                           ? launch_.factor
                           : widened_factor<Element>(load<typename Element::Bits>(launch_.factor_at));
    }
    if constexpr (Plan::uneven) {
      header[output] += output_block(peer) - output_block(0);
      header[sent_bytes] = bytes_to(peer);
      header[expected_bytes] = bytes_from(peer);
      header[demand] = launch_.block_bytes | (launch_.rounds != 0 ? staging : 0);
    }
  }

  const Launch& launch_;
  char* const* addresses_;
};

}  // namespace peerloom::detail
