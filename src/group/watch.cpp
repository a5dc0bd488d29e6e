#include "group/watch.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <vector>

#include "base/text.hpp"
#include "group/member.hpp"
#include "group/thread.hpp"

namespace peerloom::group {
namespace {

constexpr std::chrono::milliseconds period(100);

void make_robust(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  errno = ::pthread_mutex_init(&mutex, &attributes);
  if (errno != 0) throw_errno("cannot make the robust mutex by which peers notice a death");
}

bool has_died(Seat& seat) {
  if (seat.presence.load(std::memory_order_acquire) == Presence::present) {
    const int result = ::pthread_mutex_trylock(&seat.alive);
    // Said before the mutex is let go, which leaves it beyond recovery.
    Presence present = Presence::present;
    if (result == EOWNERDEAD) seat.presence.compare_exchange_strong(present, Presence::dead);
    if (result == 0 || result == EOWNERDEAD) ::pthread_mutex_unlock(&seat.alive);
  }
  return seat.presence.load(std::memory_order_acquire) == Presence::dead;
}

}  // namespace

Watch::Watch(Member& member) : member_(member) {
  Seat& seat = member.board().seat(member.rank());
  make_robust(seat.alive);
  thread_ = start_thread("peerloom-watch", [this] { run(); });
  for (std::uint32_t rings = seat.bell.rings(); seat.presence.load() == Presence::awaited;
       rings = seat.bell.rings()) {
    seat.bell.sleep(rings, period);
  }
}

Watch::~Watch() {
  stopping_.store(true);
  member_.board().seat(member_.rank()).watch_bell.ring();
  thread_.join();
}

void Watch::assign(std::function<void()> chore) {
  const std::scoped_lock lock(chore_mutex_);
  chore_ = std::move(chore);
}

void Watch::run() {
  Seat& seat = member_.board().seat(member_.rank());
  ::pthread_mutex_lock(&seat.alive);
  seat.presence.store(Presence::present, std::memory_order_release);  // Publishes the mutex to `has_died`.
  seat.bell.ring();

  for (std::uint32_t rings = seat.watch_bell.rings(); !stopping_.load(); rings = seat.watch_bell.rings()) {
    look_for_deaths();
    do_chore();
    seat.other_stall.set(kin_.stall_elsewhere());
    seat.rounds.fetch_add(1, std::memory_order_release);  // Publishes the stalls to `survey`.
    report();
    seat.watch_bell.sleep(rings, period);
  }
  report();

  seat.presence.store(Presence::left, std::memory_order_release);  // Publishes the final log to `diagnose`.
  ::pthread_mutex_unlock(&seat.alive);
  for (int peer = 0; peer < member_.size(); ++peer) member_.nudge(peer);
}

void Watch::look_for_deaths() {
  // After a failure too, for those who go on in a smaller group.
  std::vector<int> dead;
  for (int peer = 0; peer < member_.size(); ++peer) {
    if (peer != member_.rank() && !member_.board().is_mirror(peer) && has_died(member_.board().seat(peer)))
      dead.push_back(peer);
  }
  if (!dead.empty() && !member_.board().failed()) member_.fail(Failure::death(dead));
}

void Watch::do_chore() {
  const std::scoped_lock lock(chore_mutex_);
  try {
    if (chore_) chore_();
  } catch (const std::exception& error) {
    member_.fail({Failure::Kind::device, fmt::format("rank {}: {}", member_.rank(), error.what())});
  }
}

void Watch::report() {
  const auto& callback = member_.settings().on_failure;
  if (reported_ || !callback || !member_.board().failed()) return;
  reported_ = true;
  member_.mark_noticed();
  do_chore();  // Kernels must hear of the failure first, since the callback may wait for them.
  try {
    try {
      member_.board().failure().raise();
    } catch (const Error& error) {
      callback(error);
    }
  } catch (...) {
    log(member_.settings().log, LogLevel::warning, member_.rank(),
        "the on_failure callback threw an exception");
  }
}

}  // namespace peerloom::group
