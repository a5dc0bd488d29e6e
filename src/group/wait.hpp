#pragma once

#include <chrono>
#include <cstdint>

#include "group/member.hpp"

namespace peerloom::group {

/// What a wait is for, which decides what can go wrong with it and how that is worded.
struct Awaited {
  enum class Kind : std::uint8_t {
    /// Progress of the rank's current call.
    call,
    /// The device running no kernel, so that the current call can load one.
    quiet_device,
    /// All ranks joining the group.
    arrival,
    /// A signal from any rank, outside any call.
    signal,
    /// The other end of a send or a receive.
    message,
  };

  Kind kind = Kind::call;
  /// The rank that is due to act, or -1 if that is not known.
  int peer = -1;
  /// For a signal: the condition.
  Compare compare = Compare::equal;
  std::uint64_t value = 0;
  const Call* message = nullptr;
};

/// One wait on the host: it spins, then yields, then sleeps, and it always ends.
/// Check the condition between any two calls of `pause` or `examine`.
class Wait {
 public:
  Wait(Member& member, Awaited awaited)
      : member_(member), awaited_(awaited), spins_(member.crowded() ? spin_limit : 0) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() {
    if (asleep_) member_.board().seat(member_.rank()).sleepers.fetch_sub(1, std::memory_order_relaxed);
    if (stalled_) member_.board().seat(member_.rank()).host_stall.set({});
  }

  void pause() {
    // Once this thread sleeps, the transport's own takes over.
    if (member_.spans_hosts() && !asleep_ && member_.poll_network()) return;
    if (spins_ >= spin_limit) {
      rest();
    } else if (++spins_ > hot_spins) {
      relax();
    }
  }

  /// For a wait that blocks by other means. Throws if the group has failed, and fails it if the wait
  /// is hopeless or overdue.
  void examine();

 private:
  using Clock = std::chrono::steady_clock;

  /// A pause instruction takes as long as a quick peer does, so the first spins have none.
  static constexpr int hot_spins = 512;
  static constexpr int spin_limit = 1024;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  void rest();
  Clock::duration waited();

  Member& member_;
  Awaited awaited_;
  int spins_;
  bool asleep_ = false;
  bool stalled_ = false;
  bool doomed_ = false;
  std::uint32_t rings_ = 0;
  Clock::time_point start_{};
};

/// Returns once `ready()` is true. Whoever makes it true should nudge this rank.
template <class Ready>
void await(Member& member, Awaited awaited, Ready&& ready) {
  if (ready()) return;
  Wait wait(member, awaited);
  do {
    wait.pause();
  } while (!ready());
}

}  // namespace peerloom::group
