#include "group/wait.hpp"

#include <sched.h>

#include <algorithm>

#include "group/diagnosis.hpp"
#include "group/survey.hpp"

namespace peerloom::group {

using namespace std::chrono_literals;

Wait::Clock::duration Wait::waited() {
  const Clock::time_point now = Clock::now();
  if (start_ == Clock::time_point()) start_ = now;
  return now - start_;
}

void Wait::examine() {
  stalled_ = true;
  member_.board().seat(member_.rank()).host_stall.set(stall_of(member_, awaited_));
  const Failure failure =
      member_.board().failed() ? member_.board().failure() : diagnose(member_, awaited_, waited());
  // What was awaited may have come just before the trouble did, so the caller gets one more look.
  if (failure && doomed_) member_.fail_and_raise(failure);
  doomed_ = static_cast<bool>(failure);
}

void Wait::rest() {
  constexpr auto yielding = 2ms;
  const Clock::duration so_far = waited();
  if (so_far < yielding) {
    ::sched_yield();
    return;
  }
  Seat& seat = member_.board().seat(member_.rank());
  if (asleep_) {
    examine();
    if (!doomed_) seat.bell.sleep(rings_, std::min<Clock::duration>(so_far / 4, 50ms));
  } else {
    asleep_ = true;
    seat.sleepers.fetch_add(1);
  }
  rings_ = seat.bell.rings();
}

}  // namespace peerloom::group
