// Start-up, in ways that Ctrl-C can end although there is no group to abort yet.

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>

#include "group.hpp"
#include "peerloom/store.hpp"

namespace peerloom::python {
namespace {

using namespace std::chrono_literals;

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// An object with the `set`, `get` and `check` of `torch.distributed.Store`.
class PythonStore final : public Store {
 public:
  explicit PythonStore(nb::handle store) : store_(store) {}

  void set(const std::string& key, const std::string& value) override {
    const nb::gil_scoped_acquire gil;
    store_.attr("set")(key, nb::bytes(value.data(), value.size()));
  }

  std::string get(const std::string& key) override {
    const nb::gil_scoped_acquire gil;
    const nb::bytes value(store_.attr("get")(key));
    return {value.c_str(), value.size()};
  }

  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    for (const auto start = std::chrono::steady_clock::now(); !has(key);) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited >= timeout) return false;
      std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 8, 100us, 50ms));
    }
    return true;
  }

 private:
  bool has(const std::string& key) {
    const nb::gil_scoped_acquire gil;
    check_signals();
    return static_cast<bool>(nb::bool_(store_.attr("check")(std::vector{key})));
  }

  nb::handle store_;
};

/// A SHMEM library must be started by the thread that goes on to use it.
bool may_start_shmem(const Options& options) {
  const char* const variable = std::getenv("PEERLOOM_HEAP");
  if (options.heap) return options.heap != Heap::native;
  return variable != nullptr && !same_name(variable, "native") && !same_name(variable, "");
}

/// After Ctrl-C the thread goes on alone, until the others come or it times out, and then leaves the group.
Group join_on_a_thread(std::function<Group()> start) {
  std::packaged_task<Group()> task(std::move(start));
  std::future<Group> joined = task.get_future();
  std::thread(std::move(task)).detach();
  for (;; check_signals()) {
    const nb::gil_scoped_release unlocked;
    if (joined.wait_for(50ms) == std::future_status::ready) return joined.get();
  }
}

Group join_here(const std::function<Group()>& start) {
  const nb::gil_scoped_release unlocked;
  return start();
}

}  // namespace

HeldGroup* join(nb::handle id, nb::handle store, int rank, int size, const nb::dict& keywords) {
  const Options options = options_of(keywords);
  if (!store.is_none()) {
    PythonStore table(store);
    return new HeldGroup(join_here([&] { return Group::from_store(table, rank, size, options); }));
  }
  std::function<Group()> start = [=] { return Group::from_environment(options); };
  if (!id.is_none()) {
    Id given;
    if (!nb::isinstance<nb::bytes>(id) || nb::len(id) != given.bytes.size())
      refuse("init", fmt::format("an id is the {} bytes that create_id returns", given.bytes.size()));
    std::memcpy(given.bytes.data(), nb::borrow<nb::bytes>(id).data(), given.bytes.size());
    start = [=] { return Group::from_id(given, rank, size, options); };
  }
  return new HeldGroup(may_start_shmem(options) ? join_here(start) : join_on_a_thread(start));
}

}  // namespace peerloom::python
