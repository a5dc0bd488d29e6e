#include "backend/sycl/plugin/queues.hpp"

#include <dlfcn.h>
#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>
#include <sycl/properties/queue_properties.hpp>

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "backend/sycl/plugin/errors.hpp"

namespace peerloom::backend::sycl {
namespace {

constexpr std::size_t most_annexes = 256;

/// The CPU device's threads are TBB's, which starts no more than there are cores unless it is told to. This
/// is `tbb::global_control(max_allowed_parallelism, ...)`, by TBB's binary interface, since only the CPU's
/// runtime depends on TBB. It raises a ceiling: no pool of the program's own grows.
bool allow_threads_for_annexes() {
  struct Control {
    std::size_t value;
    std::intptr_t reserved = 0;
    int parameter = 0;
  };
  void* tbb = ::dlopen("libtbb.so.12", RTLD_NOW | RTLD_NOLOAD);
  void* create =
      tbb == nullptr ? nullptr : ::dlsym(tbb, "_ZN3tbb6detail2r16createERNS0_2d114global_controlE");
  if (create == nullptr) return false;
  static Control control{std::thread::hardware_concurrency() + most_annexes};
  reinterpret_cast<void (*)(Control&)>(create)(control);
  return true;
}

::sycl::device whole(::sycl::device device) {
  using namespace ::sycl::info;
  while (device.get_info<device::partition_type_property>() != partition_property::no_partition)
    device = device.get_info<device::parent_device>();
  return device;
}

bool can_have_annexes(const ::sycl::device& device) {
  if (!device.is_cpu() || whole(device).get_info<::sycl::info::device::partition_max_sub_devices>() < 2)
    return false;
  static const bool allowed = allow_threads_for_annexes();
  return allowed;
}

::sycl::queue make_queue(const Site& site) {
  const auto rethrow = [](const ::sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
  };
  return {site.context, site.device, rethrow, ::sycl::property::queue::in_order()};
}

/// An event of `context` that follows one of another. SYCL's own way across is a host task, and all of those
/// share one thread, so one rank's would hold up the peer's that it waits for.
::sycl::event relay(const ::sycl::event& event, const ::sycl::context& context) {
  constexpr auto opencl = ::sycl::backend::opencl;
  cl_int status = CL_SUCCESS;
  cl_context native = ::sycl::get_native<opencl>(context);
  cl_event follower = clCreateUserEvent(native, &status);
  clReleaseContext(native);
  check_opencl(status, "clCreateUserEvent");
  ::sycl::event relayed = ::sycl::make_event<opencl>(std::vector{follower}, context);
  const auto complete = [](cl_event, cl_int, void* waiting) {
    clSetUserEventStatus(static_cast<cl_event>(waiting), CL_COMPLETE);
    clReleaseEvent(static_cast<cl_event>(waiting));
  };
  const std::vector<cl_event> leaders = ::sycl::get_native<opencl>(event);
  if (leaders.empty()) {
    complete(nullptr, CL_COMPLETE, follower);
  } else {
    check_opencl(clSetEventCallback(leaders.back(), CL_COMPLETE, complete, follower), "clSetEventCallback");
  }
  std::ranges::for_each(leaders, clReleaseEvent);
  return relayed;
}

bool is_complete(const ::sycl::event& event) {
  using namespace ::sycl::info;
  return event.get_info<event::command_execution_status>() == event_command_status::complete;
}

/// For an annex. A thread that waits by SYCL's own calls joins TBB's pool, finds nothing to do there, and has
/// it declared idle. TBB then counts the pool's busy thread as free, and wakes none for the next annex.
void poll_until_complete(const ::sycl::event& event) {
  constexpr int yields = 500;
  for (int looks = 0; !is_complete(event); looks += static_cast<int>(looks < yields)) {
    if (looks < yields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

struct Latest {
  const ::sycl::queue* queue = nullptr;
  std::optional<::sycl::event> event;
};
thread_local Latest latest;

class QueueEvent final : public Event {
 public:
  explicit QueueEvent(Queues& queues) : queues_(queues) {}

  void record(Stream stream) override {
    const Queues::Checked checked = queues_.check(stream);
    ::sycl::queue& queue = checked.queue;
    on_annex_ = &checked.site != &queues_.home();
    const bool noted = std::exchange(latest.queue, nullptr) == &queue;
    event_ = noted ? std::move(latest.event)
                   : guarded("record an event", [&] { return queue.ext_oneapi_submit_barrier(); });
    queue_ = queue;
  }

  void hold(Stream stream) override {
    ::sycl::queue& queue = queues_.check(stream).queue;
    if (!event_ || !queue_ || reached()) return;
    guarded("order two queues", [&] {
      const bool near = queue.get_context() == queue_->get_context();
      queue.ext_oneapi_submit_barrier({near ? *event_ : relay(*event_, queue.get_context())});
    });
  }

  bool reached() override {
    return !event_ || guarded("query an event", [&] { return is_complete(*event_); });
  }

  void synchronize() override {
    if (!event_) return;
    guarded("wait for an event", [&] { on_annex_ ? poll_until_complete(*event_) : event_->wait(); });
  }

 private:
  Queues& queues_;
  bool on_annex_ = false;
  std::optional<::sycl::event> event_;
  /// Also keeps the queue's id from being reused for as long as anyone may compare it with this one's.
  std::optional<::sycl::queue> queue_;
};

}  // namespace

class Queues::Loan final : public Queue {
 public:
  Loan(const Site& site, Borrower& lent) : lent_(lent), queue_(make_queue(site)) { lent_ = &queue_; }
  ~Loan() override { lent_ = nullptr; }

  Stream stream() const override { return {&queue_}; }

 private:
  Borrower& lent_;
  mutable ::sycl::queue queue_;
};

Queues::Queues(Site home)
    : home_(std::move(home)), has_annexes_(can_have_annexes(home_.device)), default_(make_queue(home_)) {}

std::unique_ptr<Queue> Queues::lend(bool for_threads) {
  const std::scoped_lock lock(mutex_);
  return guarded("make a queue", [&] {
    const auto idle = [](const Annex& annex) { return annex.lent == nullptr; };
    const bool alone = !for_threads && lent_at_home_ == nullptr && std::ranges::all_of(annexes_, idle);
    if (alone || !has_annexes_) return std::make_unique<Loan>(home_, lent_at_home_);
    Annex& annex = free_annex();
    return std::make_unique<Loan>(annex.site, annex.lent);
  });
}

Queues::Annex& Queues::free_annex() {
  for (Annex& annex : annexes_) {
    if (annex.lent == nullptr) return annex;
  }
  if (annexes_.size() == most_annexes) {
    throw OutOfMemory(
        fmt::format("a process can have {} groups and streams on SYCL's CPU device at once", most_annexes));
  }
  if (spare_cores_.empty()) {
    spare_cores_ =
        whole(home_.device).create_sub_devices<::sycl::info::partition_property::partition_equally>(1);
  }
  const ::sycl::device core = spare_cores_.back();
  spare_cores_.pop_back();
  return annexes_.emplace_back(core);
}

bool Queues::is_lent(Stream stream) {
  return &check(stream).site != &home_ || (stream.native != nullptr && stream.native == lent_at_home_);
}

Queues::Checked Queues::check(Stream stream) {
  if (stream.native == nullptr) return {default_queue(), home_};
  auto& queue = *static_cast<::sycl::queue*>(stream.native);
  if (!queue.is_in_order()) {
    throw InvalidArgument("the SYCL queue is out of order: make it with sycl::property::queue::in_order");
  }
  const ::sycl::context context = queue.get_context();
  const bool same_device = queue.get_device() == home_.device;
  if (same_device && context == home_.context) return {queue, home_};
  const std::scoped_lock lock(mutex_);
  for (const Annex& annex : annexes_) {
    if (annex.site.context == context) return {queue, annex.site};
  }
  throw InvalidArgument(fmt::format(
      "the SYCL queue is of another {}: make it with the context and the device of Device::default_stream()",
      same_device ? "context" : "device"));
}

void Queues::finish(Stream stream) {
  const Checked on = check(stream);
  guarded("finish a queue's work", [&] {
    if (&on.site == &home_) return on.queue.wait_and_throw();
    poll_until_complete(on.queue.ext_oneapi_submit_barrier());
    on.queue.throw_asynchronous();
  });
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

void Queues::note(const ::sycl::queue& queue, ::sycl::event enqueued) {
  latest = {&queue, std::move(enqueued)};
}

}  // namespace peerloom::backend::sycl
