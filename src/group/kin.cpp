#include "group/kin.hpp"

#include "group/member.hpp"
#include "group/rank_set.hpp"

namespace peerloom::group {

struct Kin::Members {
  /// A forked child starts anew, since the mutex may have been held.
  Birthplace birthplace;
  std::mutex mutex;
  std::vector<const Member*> all;
};

Kin::Kin(const Member& member) : member_(member) {
  thread_local std::shared_ptr<Members> of_thread;
  if (!of_thread || of_thread->birthplace.forked()) of_thread = std::make_shared<Members>();
  members_ = of_thread;
  const std::scoped_lock lock(members_->mutex);
  members_->all.push_back(&member);
}

Kin::~Kin() {
  const std::scoped_lock lock(members_->mutex);
  std::erase(members_->all, &member_);
}

Stall Kin::stall_elsewhere() const {
  const std::scoped_lock lock(members_->mutex);
  for (const Member* other : members_->all) {
    const Seat& seat = other->board().seat(other->rank());
    const Stall on_device = seat.device_stall.get();
    const Stall stall = on_device ? on_device : seat.host_stall.get();
    if (other == &member_ || !stall) continue;
    Stall here{stall.call};
    // A group that was joined by an id, and under no launcher, has numbers that mean nothing to another.
    if (other->rank_in_job(other->rank()) != member_.rank_in_job(member_.rank())) return here;
    for (const int awaited : ranks_in(stall.ranks)) {
      for (int peer = 0; peer < member_.size(); ++peer) {
        if (member_.rank_in_job(peer) == other->rank_in_job(awaited)) here.ranks |= set_of(peer);
      }
    }
    return here;
  }
  return {};
}

}  // namespace peerloom::group
