#include "group/kin.hpp"

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "group/member.hpp"
#include "group/rank_set.hpp"
#include "group/survey.hpp"

namespace peerloom::group {

struct Kin::Register {
  /// Never freed, since groups may outlive static objects. A forked child starts anew, since the mutex may
  /// have been held.
  static Register& of_process() {
    static std::atomic<Register*> current;
    Register* known = current.load();
    if (known != nullptr && !known->birthplace.forked()) return *known;
    auto fresh = std::make_unique<Register>();
    return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  Birthplace birthplace;
  std::mutex mutex;
  std::vector<const Kin*> all;
};

Kin::Kin(const Member& member) : member_(member), thread_(::gettid()), register_(Register::of_process()) {
  const std::scoped_lock lock(register_.mutex);
  register_.all.push_back(this);
}

Kin::~Kin() {
  const std::scoped_lock lock(register_.mutex);
  std::erase(register_.all, this);
}

Stall Kin::stall_elsewhere() const {
  const std::scoped_lock lock(register_.mutex);
  for (const Kin* kin : register_.all) {
    const Member& other = kin->member_;
    const bool same_number = other.rank_in_job(other.rank()) == member_.rank_in_job(member_.rank());
    if (kin == this || !(same_number || kin->thread_ == thread_)) continue;
    const Stall stall = current_stall(other, other.rank());
    if (!stall) continue;
    Stall here{stall.call};
    // A group that was joined by an id, and under no launcher, has numbers that mean nothing to another.
    if (!same_number) return here;
    for (const int awaited : ranks_in(stall.ranks)) {
      for (int peer = 0; peer < member_.size(); ++peer) {
        if (member_.rank_in_job(peer) == other.rank_in_job(awaited)) here.ranks |= set_of(peer);
      }
    }
    return here;
  }
  return {};
}

}  // namespace peerloom::group
