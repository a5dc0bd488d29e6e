#include "execute/device/relay.hpp"

#include <fmt/core.h>
#include <sched.h>

#include "group/thread.hpp"

namespace peerloom::execute {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Relay::Relay(group::Member& member, group::Transport& transport, detail::Errands& errands,
             std::function<bool()> idle)
    : member_(member),
      transport_(transport),
      errands_(errands),
      idle_(std::move(idle)),
      thread_(group::start_thread("peerloom-relay", [this] {
        try {
          run();
        } catch (const std::exception& error) {
          member_.fail(
              {group::Failure::Kind::device, fmt::format("rank {}: {}", member_.rank(), error.what())});
        }
      })) {}

Relay::~Relay() {
  stopping_.store(true);
  bell_.ring();
  thread_.join();
}

bool Relay::has_caught_up() const {
  // Pairs with the store in `run`.
  const detail::u64 done = std::atomic_ref(errands_.done).load(std::memory_order_acquire);
  const detail::u64 next = std::atomic_ref(errands_.slots[done % detail::Errands::capacity].number).load();
  return next <= done || member_.board().failed();
}

void Relay::catch_up() {
  for (; !has_caught_up(); ::sched_yield()) expect_work();
}

bool Relay::carry_out(const detail::Errand& errand) {
  if (errand.fetches)
    return transport_.get({reinterpret_cast<std::byte*>(errand.to), errand.bytes}, errand.from);
  if (errand.bytes == 0 && errand.word == nullptr) return true;
  const bool carried = errand.from == nullptr;
  const void* const data = carried ? static_cast<const void*>(errand.payload) : errand.from;
  const group::FarUpdate update{errand.word, errand.value, errand.adds ? Signal::add : Signal::set};
  return transport_.put({.to = errand.to,
                         .data = {static_cast<const std::byte*>(data), errand.bytes},
                         .updates = {&update, errand.word != nullptr ? 1U : 0U},
                         .confirmed = errand.confirmed,
                         .from_host = carried});
}

void Relay::run() {
  for (detail::u64 done = 0; !member_.board().failed();) {
    // Before the look at the queue: a kernel may have ended with errands still in it.
    const bool stopping = stopping_.load();
    detail::Errands::Slot& slot = errands_.slots[done % detail::Errands::capacity];
    // Both pair with the device's `hand_over`.
    if (std::atomic_ref(slot.number).load(std::memory_order_acquire) == done + 1) {
      if (!carry_out(slot.errand)) return;
      std::atomic_ref(errands_.done).store(++done, std::memory_order_release);
      last_busy_ = Clock::now();
    } else if (stopping) {
      return;
    } else {
      rest();
    }
  }
}

/// A kernel cannot wake a thread. So this one polls while a kernel may come with an errand, and otherwise
/// still looks now and then, for graphs and kernels that it is not told of.
void Relay::rest() {
  const std::uint32_t rings = bell_.rings();
  const Clock::time_point now = Clock::now();
  if (now - last_busy_ < 2ms) {
    if (transport_.poll()) last_busy_ = now;
    ::sched_yield();
  } else if (expected_.exchange(false)) {
    last_busy_ = now;
  } else {
    const bool due = member_.board().seat(member_.rank()).replays.load() || !idle_();
    bell_.sleep(rings, due ? 20us : 2ms);
  }
}

}  // namespace peerloom::execute
