#pragma once

#include "peerloom/device/detail/greetings.hpp"
#include "peerloom/device/kernel.hpp"

namespace peerloom::detail {

struct Flag {
  static constexpr int count = 1;
  PEERLOOM_INLINE Flag at(u32 /*i*/) const { return *this; }

  u32 peer;
  u32 index;
};

/// A block that runs one replica of one worker of a plan. A generated kernel is a list of calls to it,
/// and `Plan` holds the plan's constants.
template <class Plan>
class Worker {
  using Element = typename Plan::Element;
  using Greeter = Greetings<Plan>;
  using Signed = long long;
  static constexpr bool uses_packets = Plan::packet_chunks != 0;

 public:
  using Parameter = typename Greeter::Parameter;

  PEERLOOM_INLINE explicit Worker(const Parameter& parameter)
      : launch_(parameter.launch),
        addresses_(parameter.addresses),
        call_(parameter.launch),
        greetings_(parameter),
        piece_(launch_.piece),
        rounds_(launch_.rounds) {
    at(0, 0);
    for_greeted_peer([&](int peer) { greetings_.send(call_, peer); });
    call_.claim();
    if constexpr (Greeter::come_first)
      Call::for_greeted(Plan::ranks, [&](int peer) { greetings_.receive(call_, peer); });
    if constexpr (Greeter::come_first || !uses_packets) call_.join();
    if constexpr (Plan::uneven) cut();
  }

  /// Every thread calls this last.
  PEERLOOM_INLINE void finish() {
    if constexpr (!Greeter::come_first) for_greeted_peer([&](int peer) { greetings_.receive(call_, peer); });
    call_.finish();
  }

  /// With a count per rank: which of its two plans the call takes.
  PEERLOOM_INLINE bool staged() const { return staged_; }

  PEERLOOM_INLINE u32 rank() const { return launch_.self.rank; }
  PEERLOOM_INLINE int index() const { return static_cast<int>(block_index() % Plan::workers); }

  /// Whether a pipeline whose last step lags by `lag` has an iteration `t`.
  PEERLOOM_INLINE bool goes_on(u32 t, u32 lag) const { return t < rounds() + lag && !call_.given_up(); }

  /// Turns to the round that a stage works on in iteration `t`, if there is one.
  PEERLOOM_INLINE bool at(u32 t, u32 stage) {
    round_ = t - stage;
    offset_ = launch_.begin + (u64{round_} * replicas() + replica()) * piece();
    return round_ < rounds();
  }

  // This round's piece of a chunk.

  PEERLOOM_INLINE Place input(u32 chunk) const {
    return within(Plan::uneven ? greetings_.input_block(chunk) : launch_.input, chunk);
  }
  PEERLOOM_INLINE Place output(u32 chunk) const {
    return within(Plan::uneven ? greetings_.output_block(chunk) : launch_.output, chunk);
  }
  PEERLOOM_INLINE Place input(u32 peer, u32 chunk) const {
    return within(Greeter::heard().inputs[peer], chunk);
  }
  PEERLOOM_INLINE Place output(u32 peer, u32 chunk) const {
    return within(Greeter::heard().outputs[peer], chunk);
  }
  PEERLOOM_INLINE Place scratch(u32 chunk) const { return scratch_in(launch_.self.arena, chunk); }
  PEERLOOM_INLINE Place scratch(u32 peer, u32 chunk) const { return scratch_in(addresses_[peer], chunk); }
  PEERLOOM_INLINE Place packets(u32 chunk) const { return packets_in(launch_.self.arena, chunk); }
  PEERLOOM_INLINE Place packets(u32 peer, u32 chunk) const { return packets_in(addresses_[peer], chunk); }

  /// A source of a pre-multiplied sum that holds the input of `origin`, or of no one rank if that is `ranks`.
  static PEERLOOM_INLINE Place times(Place place, u32 origin) {
    place.factor = Greeter::heard().factors[origin < Plan::ranks ? origin : Plan::ranks];
    return place;
  }

  /// The length of this round's piece of an input chunk.
  PEERLOOM_INLINE u32 bytes(u32 chunk) const {
    const auto rest = static_cast<Signed>(launch_.block_bytes - part(chunk) * launch_.chunk_bytes);
    const auto whole = static_cast<Signed>(launch_.chunk_bytes);
    return piece_of(Plan::split == 1 || rest < whole ? rest : whole);
  }
  /// The same with a count per rank, where a peer's chunk is the one that it has for this rank.
  PEERLOOM_INLINE u32 bytes(u32 owner, u32 chunk) const {
    return piece_of(owner == rank() ? greetings_.bytes_to(chunk) : greetings_.bytes_from(owner));
  }

  // Steps. Moves that are given together are independent.

  template <class Moves>
  PEERLOOM_INLINE void copy(const Moves& moves) {
    run<Action<Element, Op::copy>>(moves);
  }
  /// A reduction over some of the ranks.
  template <class Moves>
  PEERLOOM_INLINE void combine(const Moves& moves) {
    run<Action<Element, Plan::op>>(moves);
  }
  /// A reduction that completes the result.
  template <class Moves>
  PEERLOOM_INLINE void reduce(const Moves& moves) {
    run<Action<Element, Plan::op, Plan::divisor>>(moves);
  }

  template <class Flags>
  PEERLOOM_INLINE void signal(const Flags& flags, u32 distance = 0) {
    // Plain moves end in a barrier already.
    if constexpr (uses_packets) call_.join();
    if (call_.given_up() || round_ + distance >= rounds()) return;
    for_own(flags, [&](Flag flag) {
      // Pairs with the load in `wait`. After the barrier, it publishes the whole block's accesses.
      device::signal(flag_in(addresses_[flag.peer], flag.index), Signal::set, flag_value());
    });
  }

  template <class Flags>
  PEERLOOM_INLINE void wait(const Flags& flags, u32 distance = 0) {
    if (round_ < distance) return;
    for_own(flags, [&](Flag flag) {
      const u64* word = flag_in(launch_.self.arena, flag.index);
      call_.await(flag.peer, [&] {
        const u64 value = load_acquire(word);
        return value >> 32 == call_.call() && static_cast<u32>(value) > round_ - distance;
      });
    });
    call_.join();
  }

  // Steps that reach another host, by way of this one's.

  /// A put, which may have to land before the next step, and may set a flag at the same peer.
  PEERLOOM_INLINE void put(Place from, Place to, u32 bytes, bool confirmed, Flag flag = {~0U, 0},
                           u32 distance = 0) {
    const bool signals = flag.peer != ~0U && round_ + distance < rounds();
    Errand errand = signals ? setting(flag_in(addresses_[flag.peer], flag.index), flag_value()) : Errand{};
    errand.confirmed = confirmed;
    move_far(errand, from, to, bytes);
  }

  PEERLOOM_INLINE void get(Place from, Place to, u32 bytes) {
    Errand errand{};
    errand.fetches = true;
    move_far(errand, from, to, bytes);
  }

  PEERLOOM_INLINE void signal_far(Flag flag, u32 distance = 0) { put({}, {}, 0, false, flag, distance); }

 private:
  PEERLOOM_INLINE u64 flag_value() const { return u64{call_.call()} << 32 | (round_ + 1); }

  PEERLOOM_INLINE void move_far(Errand& errand, Place from, Place to, u32 bytes) {
    if (bytes == 0 && errand.word == nullptr) return;
    errand.from = bytes != 0 ? from.at : nullptr;
    errand.to = to.at;
    errand.bytes = bytes;
    // Plain moves end in a barrier already.
    if constexpr (uses_packets) call_.join();
    if (thread_index() == 0) call_.ask_host(errand);
    call_.join();
  }

  // The launch's own take no register.
  PEERLOOM_INLINE u32 piece() const { return Plan::uneven ? piece_ : launch_.piece; }
  PEERLOOM_INLINE u32 rounds() const { return Plan::uneven ? rounds_ : launch_.rounds; }
  static PEERLOOM_INLINE u32 replica() { return block_index() / Plan::workers; }
  static PEERLOOM_INLINE u32 replicas() { return block_count() / Plan::workers; }
  static PEERLOOM_INLINE u32 part(u32 chunk) { return chunk % Plan::split; }

  /// The first block speaks for the rank.
  template <class Greet>
  PEERLOOM_INLINE void for_greeted_peer(Greet&& greet) const {
    Call::for_greeted(Plan::ranks, [&](int peer) {
      if (peer != launch_.self.rank && block_index() == 0) greet(peer);
    });
  }

  PEERLOOM_INLINE u32 piece_of(Signed length) const {
    const Signed left = length - static_cast<Signed>(offset_);
    return left <= 0 ? 0 : left < piece() ? static_cast<u32>(left) : piece();
  }

  /// With a count per rank, only the headers tell how long a call is. All ranks come to the same cut.
  PEERLOOM_INLINE void cut() {
    constexpr u64 shortest = 16 * most_threads;
    const auto [longest, staged] = Greeter::joint_demand();
    const u64 share = ((longest + replicas() - 1) / replicas() + shortest - 1) / shortest * shortest;
    const u64 room = staged ? launch_.piece : 1 << 30;
    staged_ = staged;
    piece_ = static_cast<u32>(share < room ? share : room);
    const u64 pieces = longest == 0 ? 0 : (longest - 1) / piece_ + 1;
    rounds_ = call_.given_up() ? 0 : static_cast<u32>((pieces + replicas() - 1 - replica()) / replicas());
  }

  template <class Action, class Moves>
  PEERLOOM_INLINE void run(const Moves& moves) {
    if constexpr (uses_packets) {
      // A block that has given up may lack its peers' addresses.
      if (Plan::direct && call_.given_up()) return;
      decltype(moves.at(0)) all[Moves::count];
#pragma unroll
      for (int i = 0; i < Moves::count; ++i) all[i] = moves.at(i);
      move_packets<Action>(all, call_);
    } else {
      if (!call_.given_up()) move_plain<Action>(moves);
      block_barrier();
    }
  }

  PEERLOOM_INLINE Place within(char* buffer, u32 chunk) const {
    if constexpr (Plan::uneven) return {buffer + offset_};
    const u32 block = chunk / Plan::split;
    Place place{buffer + block * launch_.block_bytes + part(chunk) * launch_.chunk_bytes + offset_};
    place.passes = Plan::scratch_chunks != 0;
    return place;
  }
  PEERLOOM_INLINE Place scratch_in(char* owner, u32 chunk) const {
    const u32 slot = (round_ % Plan::depth * Plan::scratch_chunks + chunk) * replicas() + replica();
    return {owner + arena::scratch + (call_.call() & 1) * launch_.scratch_bytes + slot * piece()};
  }
  /// Packet chunks are a fixed distance apart, so that most of an address is known when compiling.
  PEERLOOM_INLINE Place packets_in(char* owner, u32 chunk) const {
    constexpr u32 stride = arena::packet_area / Plan::packet_chunks / 256 * 256;
    const u32 start = call_.half() + replica() * piece() * (packet_bytes / packet_payload);
    // The place at a rank's own turn is polled and ignored, and may have any number.
    const u64 fixed = arena::packets + (chunk < Plan::packet_chunks ? chunk : 0) * stride;
    return {owner + start + fixed, true};
  }
  PEERLOOM_INLINE u64* flag_in(char* owner, u32 flag) const {
    return reinterpret_cast<u64*>(owner + call_.half() + arena::flags) + replica() * Plan::flags + flag;
  }

  /// Visits the flag at this thread's index. A lone thread has them all.
  template <class Flags, class Visit>
  static PEERLOOM_INLINE void for_own(const Flags& flags, Visit&& visit) {
    if constexpr (lone_thread) {
#pragma unroll 1
      for (u32 i = 0; i < Flags::count; ++i) visit(flags.at(i));
    } else if (const u32 i = fresh_thread_index(); i < Flags::count) {
      visit(flags.at(i));
    }
  }

  const Launch& launch_;
  char* const* addresses_;
  Call call_;
  Greeter greetings_;
  u32 piece_;
  u32 rounds_;
  bool staged_ = false;
  u32 round_;
  u64 offset_;
};

}  // namespace peerloom::detail
