#pragma once

#include "peerloom/device/detail/call.hpp"

namespace peerloom::device {

struct Flag {
  u32 peer;
  u32 index;
};

/// A block that runs one replica of one worker of a plan. A generated kernel is a list of calls to it,
/// and `Plan` holds the plan's constants.
template <class Plan>
class Worker {
  using Element = typename Plan::Element;
  static constexpr bool uses_packets = Plan::packet_chunks != 0;

 public:
  using Parameter = Arguments<Plan::ranks*(Plan::direct ? 3 : 1)>;

  PEERLOOM_INLINE explicit Worker(const Parameter& parameter)
      : launch_(parameter.launch), addresses_(parameter.addresses), call_(parameter.launch) {
    at(0, 0);
    if (is_greeter() && block_index() == 0) greet(Call::greeted());
    call_.claim();
    if constexpr (Plan::direct) learn_addresses(Call::greeted());
    if constexpr (Plan::direct || !uses_packets) call_.join();
  }

  /// Every thread calls this last.
  PEERLOOM_INLINE void finish() {
    if (!Plan::direct && is_greeter() && block_index() == 0) {
      u64 header[2];
      call_.receive_header(Call::greeted(), header);
    }
    call_.finish();
  }

  PEERLOOM_INLINE u32 rank() const { return launch_.self.rank; }
  PEERLOOM_INLINE int index() const { return static_cast<int>(block_index() % Plan::workers); }

  /// Whether a pipeline whose last step lags by `lag` has an iteration `t`.
  PEERLOOM_INLINE bool goes_on(u32 t, u32 lag) const { return t < launch_.rounds + lag && !call_.given_up(); }

  /// Turns to the round that a stage works on in iteration `t`, if there is one.
  PEERLOOM_INLINE bool at(u32 t, u32 stage) {
    round_ = t - stage;
    offset_ = launch_.begin + (u64{round_} * replicas() + replica()) * launch_.piece;
    return round_ < launch_.rounds;
  }

  // This round's piece of a chunk.

  PEERLOOM_INLINE Place input(u32 chunk) const { return within(launch_.input, chunk); }
  PEERLOOM_INLINE Place output(u32 chunk) const { return within(launch_.output, chunk); }
  PEERLOOM_INLINE Place input(u32 peer, u32 chunk) const { return within(buffers()[peer], chunk); }
  PEERLOOM_INLINE Place output(u32 peer, u32 chunk) const {
    return within(buffers()[Plan::ranks + peer], chunk);
  }
  PEERLOOM_INLINE Place scratch(u32 chunk) const { return scratch_in(launch_.self.arena, chunk); }
  PEERLOOM_INLINE Place scratch(u32 peer, u32 chunk) const { return scratch_in(addresses_[peer], chunk); }
  PEERLOOM_INLINE Place packets(u32 chunk) const { return packets_in(launch_.self.arena, chunk); }
  PEERLOOM_INLINE Place packets(u32 peer, u32 chunk) const { return packets_in(addresses_[peer], chunk); }

  /// The length of this round's piece of an input chunk.
  PEERLOOM_INLINE u32 bytes(u32 chunk) const {
    using Signed = long long;
    const auto rest = static_cast<Signed>(launch_.block_bytes - part(chunk) * launch_.chunk_bytes);
    const auto whole = static_cast<Signed>(launch_.chunk_bytes);
    const Signed left = (Plan::split == 1 || rest < whole ? rest : whole) - static_cast<Signed>(offset_);
    return left <= 0 ? 0 : left < launch_.piece ? static_cast<u32>(left) : launch_.piece;
  }

  // Steps. Moves that are given together are independent.

  template <int S, int D, int Count>
  PEERLOOM_INLINE void copy(const Move<S, D> (&moves)[Count]) {
    run<Action<Element, Op::copy>>(moves);
  }
  /// A reduction over some of the ranks.
  template <int S, int D, int Count>
  PEERLOOM_INLINE void combine(const Move<S, D> (&moves)[Count]) {
    run<Action<Element, Plan::op>>(moves);
  }
  /// A reduction that completes the result.
  template <int S, int D, int Count>
  PEERLOOM_INLINE void reduce(const Move<S, D> (&moves)[Count]) {
    run<Action<Element, Plan::op, Plan::divisor>>(moves);
  }

  template <int Count>
  PEERLOOM_INLINE void signal(const Flag (&flags)[Count], u32 distance = 0) {
    // Plain moves end in a barrier already.
    if constexpr (uses_packets) call_.join();
    if (call_.given_up() || round_ + distance >= launch_.rounds || thread_index() >= Count) return;
    const Flag flag = own_one(flags);
    // Pairs with the load in `wait`. After the barrier, it publishes the whole block's accesses.
    store_release(flag_in(addresses_[flag.peer], flag.index), u64{call_.call()} << 32 | (round_ + 1));
  }

  template <int Count>
  PEERLOOM_INLINE void wait(const Flag (&flags)[Count], u32 distance = 0) {
    if (round_ < distance) return;
    if (thread_index() < Count) {
      const Flag flag = own_one(flags);
      const u64* word = flag_in(launch_.self.arena, flag.index);
      call_.await(flag.peer, [&] {
        const u64 value = load_acquire(word);
        return value >> 32 == call_.call() && static_cast<u32>(value) > round_ - distance;
      });
    }
    call_.join();
  }

 private:
  static PEERLOOM_INLINE u32 replica() { return block_index() / Plan::workers; }
  static PEERLOOM_INLINE u32 replicas() { return block_count() / Plan::workers; }
  static PEERLOOM_INLINE u32 part(u32 chunk) { return chunk % Plan::split; }
  /// Every rank's input, then every rank's output.
  static PEERLOOM_INLINE char** buffers() { return block_storage<char*, 2 * Plan::ranks>(); }

  PEERLOOM_INLINE bool is_greeter() const {
    return Call::greeted() < Plan::ranks && Call::greeted() != launch_.self.rank;
  }

  PEERLOOM_INLINE u64 address(int index) const { return reinterpret_cast<u64>(addresses_[index]); }

  /// The header of a direct plan also says where the sender's buffers are, and that they are ready.
  PEERLOOM_INLINE void greet(int peer) const {
    if constexpr (Plan::direct) {
      fence();  // Releases what earlier kernels did with the buffers, to the load in `learn_addresses`.
      call_.send_header(addresses_[peer], {launch_.call[0], launch_.call[1], address(Plan::ranks + peer),
                                           address(2 * Plan::ranks + peer)});
    } else {
      call_.send_header(addresses_[peer], {launch_.call[0], launch_.call[1]});
    }
  }

  PEERLOOM_INLINE void learn_addresses(int peer) {
    if (peer >= Plan::ranks) return;
    u64 header[] = {0, 0, address(Plan::ranks + peer), address(2 * Plan::ranks + peer)};
    if (peer != launch_.self.rank) {
      call_.receive_header(peer, header);
      load_acquire(&header_in(launch_.self.arena, call_.call(), peer)->low);
    }
    buffers()[peer] = reinterpret_cast<char*>(header[2]);
    buffers()[Plan::ranks + peer] = reinterpret_cast<char*>(header[3]);
  }

  template <class Action, int S, int D, int Count>
  PEERLOOM_INLINE void run(const Move<S, D> (&moves)[Count]) {
    if constexpr (uses_packets) {
      move_packets<Action>(moves, call_);
    } else {
      if (!call_.given_up()) move_plain<Action>(moves);
      block_barrier();
    }
  }

  PEERLOOM_INLINE Place within(char* buffer, u32 chunk) const {
    const u32 block = chunk / Plan::split;
    return {buffer + block * launch_.block_bytes + part(chunk) * launch_.chunk_bytes + offset_};
  }
  PEERLOOM_INLINE Place scratch_in(char* owner, u32 chunk) const {
    const u32 slot = (round_ % Plan::depth * Plan::scratch_chunks + chunk) * replicas() + replica();
    return {owner + arena::scratch + (call_.call() & 1) * launch_.scratch_bytes + slot * launch_.piece};
  }
  /// Packet chunks are a fixed distance apart, so that most of an address is known when compiling.
  PEERLOOM_INLINE Place packets_in(char* owner, u32 chunk) const {
    constexpr u32 stride = arena::packet_area / Plan::packet_chunks / 256 * 256;
    const u32 start = call_.half() + replica() * launch_.piece * (packet_bytes / packet_payload);
    // The place at a rank's own turn is polled and ignored, and may have any number.
    const u64 fixed = arena::packets + (chunk < Plan::packet_chunks ? chunk : 0) * stride;
    return {owner + start + fixed, true};
  }
  PEERLOOM_INLINE u64* flag_in(char* owner, u32 flag) const {
    return reinterpret_cast<u64*>(owner + call_.half() + arena::flags) + replica() * Plan::flags + flag;
  }

  /// The entry at this thread's index, picked so that the list stays in registers.
  template <int Count>
  static PEERLOOM_INLINE Flag own_one(const Flag (&flags)[Count]) {
    Flag flag = flags[0];
#pragma unroll
    for (int i = 1; i < Count; ++i) {
      if (thread_index() == i) flag = flags[i];
    }
    return flag;
  }

  const Launch& launch_;
  char* const* addresses_;
  Call call_;
  u32 round_;
  u64 offset_;
};

}  // namespace peerloom::device
