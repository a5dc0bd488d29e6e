#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "peerloom/grid.hpp"
#include "peerloom/types.hpp"

namespace peerloom::backend {

/// The base of what owns a resource of a device, and is neither copied nor moved.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

/// A mapping of memory that other processes can map too.
class Memory : public Resource {
 public:
  virtual std::span<std::byte> bytes() const = 0;
  /// A descriptor for `Device::import`. Only the process that allocated the memory can make one.
  virtual Descriptor share() const = 0;
};

/// A stream that the library owns.
class Queue : public Resource {
 public:
  virtual Stream stream() const = 0;
};

/// A point in a stream. One that was never recorded counts as reached.
class Event : public Resource {
 public:
  virtual void record(Stream stream) = 0;
  /// Makes later work on `stream` wait for this point.
  virtual void hold(Stream stream) = 0;
  virtual bool reached() = 0;
  virtual void synchronize() = 0;
};

/// Captured work, ready to be replayed.
class Graph : public Resource {
 public:
  virtual void launch(Stream stream) = 0;
};

/// A kernel of a loaded binary, valid until the process ends. What its launches need of its signature, it
/// keeps from the load.
struct Kernel {
  void* native = nullptr;
};

/// A binary on a device.
struct Module {
  /// In the order of `Binary::kernels`.
  std::vector<Kernel> kernels;
  /// What the device has just made of the code, for later loads. Empty if it used what it was given.
  std::string native_code;
};

using peerloom::Grid;

/// What a device runs side by side, which is all that may wait for each other.
struct Concurrency {
  /// A block's threads, and as many blocks as there are compute units. On a CPU they take turns.
  bool threads = true;
  /// How many queues. A GPU of NVIDIA's has this many hardware queues for a process.
  int queues = 32;
};

class Accelerator;
struct Binary;

/// What the library needs of any device. Every function may be called from any thread.
class Device : public Resource {
 public:
  using Identity = std::array<std::byte, 16>;

  virtual Backend backend() const = 0;
  virtual int index() const = 0;
  virtual std::string name() const = 0;
  /// The same in every process of a host, however each numbers its devices.
  virtual Identity identity() const = 0;
  /// Null for the CPU.
  virtual Accelerator* accelerator() = 0;
  /// Makes as many sub-devices of `compute_units` each as fit. Each is a device with an index of its own,
  /// after those there are, and each call makes new ones. Throws `Unavailable` where there are none.
  virtual std::vector<Device*> partition(int compute_units);

  virtual std::size_t free_bytes() = 0;
  /// Throws `OutOfMemory`. The size is rounded up to whole pages.
  virtual std::shared_ptr<Memory> allocate(std::size_t bytes) = 0;
  /// The same, for memory that no other process will map.
  virtual std::shared_ptr<Memory> allocate_for_threads(std::size_t bytes) { return allocate(bytes); }
  virtual std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) = 0;
  /// Lets this device address memory that another device of this process allocated.
  virtual void admit(const Memory& memory) = 0;

  /// The stream does not wait for the default stream. On the CPU, work is done when it is enqueued.
  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// What a null stream stands for.
  virtual Stream default_stream() { return {}; }
  virtual void synchronize(Stream stream) = 0;
  /// Either side may be on the host.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  /// Zeroes memory that `allocate` has just returned.
  virtual void clear_new(const Memory& memory, Stream stream) = 0;
};

/// A device that runs kernels.
class Accelerator : public Device {
 public:
  static constexpr std::size_t host_page_bytes = 4096;

  Accelerator* accelerator() final { return this; }

  /// What to compile for, such as "sm_90".
  virtual std::string target() const = 0;
  /// Whether it can load what was compiled for `other`.
  virtual bool runs(const std::string& other) const { return other == target(); }
  /// All that `Module::native_code` depends on, such as model and driver. Empty if it never makes any.
  virtual std::string native_target() const { return {}; }
  virtual int compute_units() const = 0;
  virtual Concurrency concurrency() const { return {}; }
  /// Whether additions are atomic on all memory of other devices that it has mapped. Over PCIe they may not
  /// be.
  virtual bool has_atomics_on_peers() const { return true; }
  /// Whether kernels can use this address.
  virtual bool reaches(const void* address) = 0;
  /// Zeroed memory of the host's, which kernels reach at the same address. It is kept for reuse, never freed.
  virtual std::shared_ptr<void> host_memory(std::size_t bytes) = 0;

  /// Waits for every running kernel of this process, and holds up every launch meanwhile.
  /// `native_code` is empty, or from a load of this binary on a device of the same `native_target`. If the
  /// device refuses it, the binary's own code is used.
  virtual Module load(const Binary& binary, std::string_view native_code) = 0;
  /// Each of `arguments` points at the value of one parameter, of which as much is read as the signature
  /// says.
  virtual void launch(Kernel kernel, const Grid& grid, std::span<const void* const> arguments,
                      Stream stream) = 0;
  /// For a kernel with one parameter.
  void launch(Kernel kernel, const Grid& grid, const void* argument, Stream stream) {
    launch(kernel, grid, std::span(&argument, 1), stream);
  }
  /// The same for one that begins with `follow_previous_kernel`, and so may start while that one is ending.
  virtual void launch_early(Kernel kernel, const Grid& grid, const void* argument, Stream stream) {
    launch(kernel, grid, argument, stream);
  }

  /// For a caller who is going to wait: a stream that continues `stream`, and whose launches the calling
  /// thread may run itself before they return. It serves until the caller has synchronised it.
  virtual Stream in_caller(Stream stream) { return stream; }

  virtual std::unique_ptr<Event> create_event() = 0;
  /// Unlike its handle, never reused. The stream must not be capturing.
  virtual std::uint64_t stream_id(Stream stream) = 0;
  /// Makes `stream` wait for what the default stream holds now.
  virtual void follow_default_stream(Stream stream) = 0;

  virtual bool has_graphs() const { return true; }
  /// Names the capture that `stream` is in, or is 0.
  virtual std::uint64_t capture_id(Stream stream) = 0;
  /// Captures what `enqueue` puts on `stream`.
  virtual std::unique_ptr<Graph> capture(Stream stream, const std::function<void()>& enqueue) = 0;
};

/// As opposed to the host's own cores, under whichever backend.
bool is_gpu(Device& device);

/// How many devices the backend has, at least 1. Throws `Unavailable` with the reason if it has none.
int device_count(Backend backend);

/// Devices stay open until the process ends. Throws `Unavailable`.
Device& open(Backend backend, int index);

}  // namespace peerloom::backend
