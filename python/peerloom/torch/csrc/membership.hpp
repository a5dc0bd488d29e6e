#pragma once

// What the process-group backend and the symmetric-memory backend share: how a rank of PyTorch's becomes one
// of Peerloom's.

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "peerloom/group.hpp"

namespace peerloom::adapter {

using Clock = std::chrono::steady_clock;

Device device_for(c10::Device device);
inline Stream stream_for(const c10::Stream& stream) { return {stream.native_handle()}; }

/// A rank's place in a process group.
struct Membership {
  c10::intrusive_ptr<c10d::Store> store;
  int rank = 0;
  int size = 1;
  std::chrono::milliseconds timeout{};

  /// Collective. `name` tells the groups of one store apart.
  Group join(const std::string& name, c10::Device device, Options options = {.heap = Heap::native}) const;
};

/// The current exception, or the one of PyTorch's that stands for it if it is Peerloom's.
std::exception_ptr translated_exception();

template <class Call>
auto translating(const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    std::rethrow_exception(translated_exception());
  }
}

/// Closes a group, and writes out a failure that nobody has seen.
void close_quietly(Group& group) noexcept;

/// What must be closed when the program ends, since a rank that exits with an open group counts as dead.
class Closable {
 public:
  Closable() = default;
  Closable(const Closable&) = delete;
  Closable& operator=(const Closable&) = delete;
  virtual ~Closable() = default;

  /// Finishes what was submitted. It may be called again, and without the GIL only.
  virtual void close() noexcept = 0;

  static void close_at_exit(std::weak_ptr<Closable> closable);
  static void close_all();
};

/// Runs `action` without the GIL, if this thread has it: what it waits for may need it.
void without_gil(const std::function<void()>& action);

}  // namespace peerloom::adapter
