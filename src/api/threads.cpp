#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "api/internals.hpp"
#include "base/settings.hpp"
#include "peerloom/group.hpp"

namespace peerloom {
namespace {

/// The first exception of any rank, which is the cause of those that follow.
class FirstError {
 public:
  void keep_current() {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr error_;
};

void run_rank(Group group, const std::function<void(Group&)>& body, FirstError& first) {
  try {
    body(group);
    group.close();
  } catch (const std::exception& error) {
    first.keep_current();
    if (Internals::is_open(group)) group.abort(error.what());
  } catch (...) {
    first.keep_current();
    if (Internals::is_open(group)) group.abort("it threw an exception");
  }
}

}  // namespace

void run_threads(int size, const std::function<void(Group&)>& body, const Options& options) {
  group::Position{.size = size}.check();
  // The driver starts here, since starting it sets a variable that other threads may be reading.
  Device::count(resolve(options).backend);

  const Id id = Id::create();
  FirstError first;
  {
    std::vector<std::jthread> threads;
    // If a thread cannot be made, this is broken, and those that were do not wait for it.
    std::promise<void> go;
    const std::shared_future<void> all_made = go.get_future();
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank, all_made] {
        try {
          all_made.get();
          run_rank(Group::from_id(id, rank, size, options), body, first);
        } catch (...) {
          first.keep_current();
        }
      });
    }
    go.set_value();
  }
  first.rethrow();
}

}  // namespace peerloom
