#include "communicator.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <thread>

#include "devices.hpp"
#include "errors.hpp"

namespace peerloom::nccl {
namespace {

using namespace std::chrono_literals;

struct Directory {
  /// So many must have ended since, before an object serves again.
  static constexpr std::size_t resting = 256;

  std::mutex mutex;
  std::vector<Comm> open;
  std::deque<Comm> ended;
  pid_t process = ::getpid();
};

Directory& directory() {
  static Directory& all = *new Directory;
  return all;
}

[[noreturn]] void refuse_ended() { throw InvalidArgument("the communicator has been destroyed or aborted"); }

}  // namespace

Communicator::Use::Use(Comm comm) : comm_(&given(comm, "the communicator")) {
  // Both pair with `end`: either it sees this user, or this sees that it is closing.
  comm_->users_.fetch_add(1);
  if (comm_->open_.load()) [[likely]] {
    return;
  }
  comm_->users_.fetch_sub(1);
  refuse_ended();
}

Comm Communicator::make(int rank, int size, const Device& device) {
  Directory& all = directory();
  const std::scoped_lock lock(all.mutex);
  // After the device's start, so that it runs before the driver's own handler.
  [[maybe_unused]] static const int registered = std::atexit(end_all);
  if (all.ended.size() <= Directory::resting) all.ended.push_front(new Communicator);
  Comm comm = all.open.emplace_back(all.ended.front());
  all.ended.pop_front();
  comm->rank_ = rank;
  comm->size_ = size;
  comm->device_ = device;
  return comm;
}

Comm Communicator::start(const Id& id, int rank, int size, const Device& device, const Options& options) {
  std::packaged_task<Group()> join([=] { return Group::from_id(id, rank, size, options); });
  std::future<Group> pending = join.get_future();
  // If the communicator is aborted first, the thread goes on alone, and then leaves the group.
  std::thread(std::move(join)).detach();
  Comm comm = make(rank, size, device);
  comm->pending_ = std::move(pending);
  comm->open_ = true;
  return comm;
}

Comm Communicator::adopt(Group group) {
  Comm comm = make(group.rank(), group.size(), group.device());
  comm->group_ = std::move(group);
  comm->joined_ = true;
  comm->open_ = true;
  return comm;
}

bool Communicator::poll() {
  if (!joined_.load(std::memory_order_acquire)) {
    const std::unique_lock lock(joining_, std::try_to_lock);
    if (!lock.owns_lock() || (pending_.valid() && pending_.wait_for(0s) != std::future_status::ready))
      return false;
  }
  group().status().check();
  return true;
}

Group& Communicator::await_group() {
  const std::scoped_lock lock(joining_);
  if (pending_.valid()) {
    while (pending_.wait_for(20ms) != std::future_status::ready) {
      if (!open_) throw Aborted("the communicator was aborted while it was waiting for its peers");
    }
    try {
      group_ = pending_.get();
      joined_.store(true, std::memory_order_release);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  if (failure_) std::rethrow_exception(failure_);
  return *group_;
}

void Communicator::leave(bool abort) {
  // A rank with nothing under way just leaves, since its peers may be finishing a call that it is done with.
  const bool busy = users_ != 0 || (joined_ && !group_->idle());
  for (; abort && busy; std::this_thread::sleep_for(100us)) {
    const bool alone = users_ == 0;
    if (joined_) group_->abort("it called ncclCommAbort");
    if (alone) break;
  }
  while (users_ != 0) std::this_thread::sleep_for(100us);

  std::optional<Group> closing = std::exchange(group_, std::nullopt);
  const std::list<Registration> registered = std::exchange(windows, {});
  const bool reports = !std::exchange(shrunk, false) && !abort;
  scaled_sums.clear();
  pending_ = {};
  failure_ = nullptr;
  joined_ = false;
  if (!closing) return;
  try {
    closing->synchronize();
  } catch (const GroupFailure&) {
    if (!closing->idle()) synchronize(device());
    if (reports) throw;
  }
  // Replays of graphs may still be running.
  if (!closing->idle()) synchronize(device());
}

void Communicator::end(Comm comm, bool abort) {
  if (!comm->open_.exchange(false)) refuse_ended();
  const std::shared_ptr<void> retire(nullptr, [comm](void* /*nothing*/) {
    const std::scoped_lock lock(directory().mutex);
    std::erase(directory().open, comm);
    directory().ended.push_back(comm);
  });
  comm->leave(abort);
}

/// Programs often exit with communicators open, which would count as their death.
void Communicator::end_all() {
  if (::getpid() != directory().process) return;
  std::unique_lock lock(directory().mutex);
  const std::vector<Comm> open = directory().open;
  lock.unlock();
  for (Comm comm : open) {
    bool idle = false;
    try {
      const Use use(comm);
      idle = comm->users_ == 1 && comm->joined_ && comm->group_->idle();
    } catch (const Error&) {
      continue;  // Another thread has ended it.
    }
    if (idle) guarded("at exit", [&] { end(comm, false); });
  }
}

}  // namespace peerloom::nccl
