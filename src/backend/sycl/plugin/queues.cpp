#include "backend/sycl/plugin/queues.hpp"

#include <sycl/accessor.hpp>
#include <sycl/ext/oneapi/experimental/raw_kernel_arg.hpp>
#include <sycl/properties/queue_properties.hpp>

#include <algorithm>
#include <cstring>

#include "backend/sycl/plugin/errors.hpp"

namespace peerloom::backend::sycl {
namespace {

::sycl::queue make_queue(const Site& site) {
  const auto rethrow = [](const ::sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
  };
  return {site.context, site.device, rethrow, ::sycl::property::queue::in_order()};
}

class OwnQueue final : public Queue {
 public:
  explicit OwnQueue(const Site& site) : queue_(make_queue(site)) {}

  Stream stream() const override { return {&queue_}; }

 private:
  mutable ::sycl::queue queue_;
};

/// What this thread has just enqueued, which spares the next `Event::record` a barrier.
struct Latest {
  const ::sycl::queue* queue = nullptr;
  std::optional<::sycl::event> event;
};
thread_local Latest latest;

class QueueEvent final : public Event {
 public:
  explicit QueueEvent(Queues& queues) : queues_(queues) {}

  void record(Stream stream) override {
    ::sycl::queue* queue = queues_.check(stream);
    if (queue == nullptr) {
      event_.reset();
      return;
    }
    const bool noted = std::exchange(latest.queue, nullptr) == queue;
    event_ = noted ? std::move(latest.event)
                   : guarded("record an event", [&] { return queue->ext_oneapi_submit_barrier(); });
    queue_ = *queue;
  }

  void hold(Stream stream) override {
    ::sycl::queue* queue = queues_.check(stream);
    if (queue == nullptr) return synchronize();
    if (event_ && !reached())
      guarded("order two queues", [&] { queue->ext_oneapi_submit_barrier({*event_}); });
  }

  bool reached() override {
    using namespace ::sycl::info;
    return !event_ || guarded("query an event", [&] {
      return event_->get_info<event::command_execution_status>() == event_command_status::complete;
    });
  }

  void synchronize() override {
    if (event_) guarded("wait for an event", [&] { event_->wait(); });
    queues_.rethrow();
  }

 private:
  Queues& queues_;
  std::optional<::sycl::event> event_;
  /// Keeps the queue's id from being reused for as long as anyone may compare it with this one's.
  std::optional<::sycl::queue> queue_;
};

::sycl::range<3> range_of(const Extent& extent) {
  return {static_cast<std::size_t>(extent.z), static_cast<std::size_t>(extent.y),
          static_cast<std::size_t>(extent.x)};
}

void submit(::sycl::handler& handler, const Launch& launch) {
  int position = 0;
  auto argument = launch.arguments.begin();
  for (const std::optional<Parameter>& parameter : launch.kernel.point.parameters) {
    if (!parameter) {
      handler.set_arg(position, ::sycl::local_accessor<char>(
                                    std::max<std::size_t>(launch.grid.shared_bytes, 1), handler));
    } else if (parameter->kind == Parameter::Kind::pointer) {
      void* pointer = nullptr;
      std::memcpy(static_cast<void*>(&pointer), *argument++, sizeof pointer);
      handler.set_arg(position, pointer);
    } else {
      handler.set_arg(position,
                      ::sycl::ext::oneapi::experimental::raw_kernel_arg(*argument++, parameter->bytes));
    }
    ++position;
  }
  const ::sycl::range<3> threads = range_of(launch.grid.threads);
  handler.parallel_for(::sycl::nd_range<3>(range_of(launch.grid.blocks) * threads, threads),
                       launch.kernel.kernel);
}

}  // namespace

Queues::Queues(Site site)
    : site_(std::move(site)),
      most_shared_bytes_(site_.device.get_info<::sycl::info::device::local_mem_size>()),
      default_(make_queue(site_)) {
  if (Crew::serves(site_.device)) crew_.emplace(site_);
}

std::unique_ptr<Queue> Queues::create() {
  return guarded("make a queue", [&] { return std::make_unique<OwnQueue>(site_); });
}

Stream Queues::in_caller(Stream stream) {
  if (!crew_) return stream;
  finish(stream);
  return {&crew_};
}

::sycl::queue* Queues::check(Stream stream) {
  if (stream.native == nullptr) return &default_queue();
  if (stream.native == &crew_) return nullptr;
  auto& queue = *static_cast<::sycl::queue*>(stream.native);
  if (!queue.is_in_order()) {
    throw InvalidArgument("the SYCL queue is out of order: make it with sycl::property::queue::in_order");
  }
  const bool same_device = queue.get_device() == site_.device;
  if (same_device && queue.get_context() == site_.context) return &queue;
  throw InvalidArgument(fmt::format(
      "the SYCL queue is of another {}: make it with the context and the device of Device::default_stream()",
      same_device ? "context" : "device"));
}

void Queues::launch(const Launch& launch, Stream stream) {
  ::sycl::queue* queue = check(stream);
  // The crew would find out only when the kernel's turn has come.
  const Extent& threads = launch.grid.threads;
  if (1.0 * threads.x * threads.y * threads.z > static_cast<double>(launch.kernel.most_threads))
    throw InvalidArgument(fmt::format("a block can have {} threads", launch.kernel.most_threads));
  if (launch.grid.shared_bytes > most_shared_bytes_)
    throw InvalidArgument(fmt::format("a block can have {} bytes of shared memory", most_shared_bytes_));
  guarded("launch a kernel", [&] {
    if (!crew_) {
      latest = {queue, queue->submit([&](::sycl::handler& handler) { submit(handler, launch); })};
    } else if (queue != nullptr) {
      latest = {queue, crew_->enqueue(launch, *queue)};
    } else {
      crew_->run(launch);
    }
  });
}

void Queues::copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  ::sycl::queue* queue = check(stream);
  if (bytes == 0 || to == from) return;
  if (queue == nullptr) {
    std::memcpy(to, from, bytes);
  } else {
    guarded("copy", [&] { latest = {queue, queue->memcpy(to, from, bytes)}; });
  }
}

void Queues::finish(Stream stream) {
  if (::sycl::queue* queue = check(stream))
    guarded("finish a queue's work", [&] { queue->wait_and_throw(); });
  rethrow();
}

void Queues::rethrow() {
  if (crew_) crew_->rethrow();
}

::sycl::queue& Queues::default_queue() {
  default_used_.store(true, std::memory_order_relaxed);
  return default_;
}

void Queues::finish_default() {
  if (default_used_.load(std::memory_order_relaxed))
    guarded("finish a queue's work", [&] { default_.wait(); });
}

std::unique_ptr<Event> Queues::create_event() { return std::make_unique<QueueEvent>(*this); }

}  // namespace peerloom::backend::sycl
