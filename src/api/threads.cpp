#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "api/internals.hpp"
#include "base/settings.hpp"
#include "peerloom/group.hpp"

namespace peerloom {
namespace {

/// The exception that caused the others: the first, except that a rank's own wins over a group's failure.
/// Unwinding closes a rank's subgroups, so peers may fail before the cause has got this far.
class Cause {
 public:
  void consider_current() {
    bool own = true;
    try {
      throw;
    } catch (const GroupFailure&) {
      own = false;
    } catch (...) {  // NOLINT(bugprone-empty-catch): any other error is the rank's own
    }
    const std::scoped_lock lock(mutex_);
    std::exception_ptr& kept = own ? own_error_ : group_error_;
    if (!kept) kept = std::current_exception();
  }
  void rethrow() const {
    if (own_error_ || group_error_) std::rethrow_exception(own_error_ ? own_error_ : group_error_);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr own_error_;
  std::exception_ptr group_error_;
};

void run_rank(Group group, const std::function<void(Group&)>& body, Cause& cause) {
  try {
    body(group);
    group.close();
  } catch (const std::exception& error) {
    cause.consider_current();
    if (Internals::is_open(group)) group.abort(error.what());
  } catch (...) {
    cause.consider_current();
    if (Internals::is_open(group)) group.abort("it threw an exception");
  }
}

}  // namespace

void run_threads(int size, const std::function<void(Group&)>& body, const Options& options) {
  group::Position{.size = size}.check();
  // The driver starts here, since starting it sets a variable that other threads may be reading.
  Device::count(resolve(options).backend);

  const Id id = Id::create();
  Cause cause;
  {
    std::vector<std::jthread> threads;
    threads.reserve(static_cast<std::size_t>(size));
    // If a thread cannot be made, this is broken, and those that were do not wait for it.
    std::promise<void> go;
    const std::shared_future<void> all_made = go.get_future();
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank, all_made] {
        try {
          all_made.get();
          run_rank(Group::from_id(id, rank, size, options), body, cause);
        } catch (...) {
          cause.consider_current();
        }
      });
    }
    go.set_value();
  }
  cause.rethrow();
}

}  // namespace peerloom
