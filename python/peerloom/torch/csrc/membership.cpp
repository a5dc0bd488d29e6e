#include "membership.hpp"

#include <Python.h>
#include <c10/util/Exception.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

#include "peerloom/store.hpp"

namespace peerloom::adapter {
namespace {

using namespace std::chrono_literals;

class TorchStore final : public Store {
 public:
  TorchStore(c10d::Store& store, std::string prefix) : store_(store), prefix_(std::move(prefix)) {}

  void set(const std::string& key, const std::string& value) override {
    store_.set(prefix_ + key, std::vector<std::uint8_t>(value.begin(), value.end()));
  }

  std::string get(const std::string& key) override {
    const std::vector<std::uint8_t> value = store_.get(prefix_ + key);
    return {value.begin(), value.end()};
  }

  /// By polling, since the store's own wait logs and throws when it expires.
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    for (const Clock::time_point start = Clock::now(); !store_.check({prefix_ + key});) {
      const Clock::duration waited = Clock::now() - start;
      if (waited >= timeout) return false;
      std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 8, 100us, 50ms));
    }
    return true;
  }

 private:
  c10d::Store& store_;
  std::string prefix_;
};

struct Closables {
  std::mutex mutex;
  std::vector<std::pair<pid_t, std::weak_ptr<Closable>>> all;
};

Closables& closables() {
  static Closables& list = *new Closables;
  return list;
}

std::string message_of(const std::exception& error) {
  constexpr std::string_view setting = "PEERLOOM_TIMEOUT";
  std::string message = error.what();
  if (const std::size_t at = message.find(setting); at != std::string::npos)
    message.replace(at, setting.size(), "the process group's timeout");
  return message;
}

}  // namespace

Device device_for(c10::Device device) {
  if (device.is_cpu()) return Device(Backend::cpu);
  if (device.is_cuda()) return Device(Backend::cuda, device.index());
  if (device.is_xpu()) return Device(Backend::sycl, device.index());
  C10_THROW_ERROR(ValueError, c10::str("peerloom takes CPU, CUDA and XPU tensors, not those on ", device));
}

Group Membership::join(const std::string& name, c10::Device device, Options options) const {
  const Device own = device_for(device);
  options.backend = own.backend();
  options.device = own.index();
  options.timeout = timeout;
  if (!device.is_cpu()) {
    // The watchdog: a script may well read the results of enqueued calls before it makes another.
    options.on_failure = [own_rank = rank](const Error& error) {
      std::fprintf(stderr, "peerloom: rank %d: the results of its unfinished calls are undefined: %s\n",
                   own_rank, message_of(error).c_str());
    };
  }
  TorchStore table(*store, name + "/");
  return Group::from_store(table, rank, size, options);
}

std::exception_ptr translated_exception() {
  const c10::SourceLocation here{__func__, __FILE__, __LINE__};
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return std::make_exception_ptr(c10::ValueError(here, error.what()));
  } catch (const OutOfMemory& error) {
    return std::make_exception_ptr(c10::OutOfMemoryError(here, error.what()));
  } catch (const Error& error) {
    return std::make_exception_ptr(c10::DistBackendError(here, message_of(error)));
  } catch (...) {
    return std::current_exception();
  }
}

void close_quietly(Group& group) noexcept {
  try {
    group.close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "peerloom: %s\n", message_of(error).c_str());
  }
}

void Closable::close_at_exit(std::weak_ptr<Closable> closable) {
  const std::scoped_lock lock(closables().mutex);
  std::erase_if(closables().all, [](const auto& entry) { return entry.second.expired(); });
  closables().all.emplace_back(::getpid(), std::move(closable));
}

void Closable::close_all() {
  std::unique_lock lock(closables().mutex);
  const auto all = std::exchange(closables().all, {});
  lock.unlock();
  for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
    if (const auto closable = entry->second.lock(); closable && entry->first == ::getpid()) closable->close();
  }
}

void without_gil(const std::function<void()>& action) {
  const bool held = Py_IsInitialized() != 0 && PyGILState_Check() != 0;
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> saved(held ? PyEval_SaveThread() : nullptr,
                                                                       PyEval_RestoreThread);
  action();
}

}  // namespace peerloom::adapter
