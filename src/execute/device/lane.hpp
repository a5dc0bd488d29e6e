#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/device.hpp"

namespace peerloom::execute {

/// All that one rank of one group puts on its device, over whatever streams.
class Lane {
 public:
  enum class Order {
    /// Collectives share counters, so each waits for the one before, even on another stream.
    collective,
    /// Only the stream orders it: a wait on one stream must not hold up a signal on another.
    stream,
  };

  Lane(backend::Accelerator& device, Stream own_stream);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  /// Calls `issue(stream, whether it is being captured)`. With no stream it uses the rank's own, after the
  /// default stream, and waits.
  template <class Issue>
  void enqueue(std::optional<Stream> stream, Order order, Issue&& issue) {
    const Stream chosen = stream ? *stream : device_.in_caller(own_stream_);
    {
      const std::scoped_lock lock(mutex_);
      const Entry entry = enter(chosen, stream.has_value(), order);
      issue(entry.stream, entry.mark == nullptr || entry.mark == &captured_);
      leave(entry);
    }
    if (!stream) device_.synchronize(chosen);
  }

  /// As `Executor::idle` and `drain`. Replays of graphs are the caller's, and unknown here.
  bool idle();
  void drain();

  /// Runs a load if it can do so now. CUDA's waits for running kernels, so there every lane of the process on
  /// the device must be idle, or soon be, and is held so meanwhile.
  static bool try_load(const backend::Accelerator& device, const std::function<void()>& action);

 private:
  /// The end of the latest work on a stream.
  struct Mark {
    std::unique_ptr<backend::Event> event;
    std::uint64_t stream = 0;
  };
  struct Entry {
    Stream stream;
    Mark* mark = nullptr;
  };

  Entry enter(Stream stream, bool given, Order order);
  static void leave(const Entry& entry);
  Mark& mark_of(std::uint64_t stream_id);
  bool all_reached();

  backend::Accelerator& device_;
  Stream own_stream_;
  std::mutex mutex_;
  Mark collective_;
  std::vector<Mark> others_;
  /// The latest collective within a capture, and which capture that is.
  Mark captured_;
  std::uint64_t capture_ = 0;
};

}  // namespace peerloom::execute
