#include "backend/sycl/plugin/crew.hpp"

#include <CL/cl_ext.h>
#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <thread>

#include "backend/sycl/plugin/errors.hpp"

namespace peerloom::backend::sycl {
namespace {

constexpr auto opencl = ::sycl::backend::opencl;

/// What one thread needs to run kernels. It goes round SYCL, which locks a kernel until its launch returns.
/// Nothing in it is ever released.
class Bench {
 public:
  explicit Bench(const Site& site)
      : set_pointer_(
            reinterpret_cast<clSetKernelArgMemPointerINTEL_fn>(clGetExtensionFunctionAddressForPlatform(
                ::sycl::get_native<opencl>(site.device.get_platform()), "clSetKernelArgMemPointerINTEL"))) {
    const std::array<cl_queue_properties, 3> local{CL_QUEUE_PROPERTIES,
                                                   CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL};
    cl_int status = CL_SUCCESS;
    queue_ =
        clCreateCommandQueueWithProperties(::sycl::get_native<opencl>(site.context),
                                           ::sycl::get_native<opencl>(site.device), local.data(), &status);
    check_opencl(status, "clCreateCommandQueueWithProperties");
  }

  void run(const Launch& launch) {
    cl_kernel kernel = own_copy(launch.kernel);
    set_arguments(kernel, launch);
    const auto sizes = [](const Extent& extent) {
      return std::array{static_cast<std::size_t>(extent.x), static_cast<std::size_t>(extent.y),
                        static_cast<std::size_t>(extent.z)};
    };
    const std::array threads = sizes(launch.grid.threads);
    std::array all = sizes(launch.grid.blocks);
    std::ranges::transform(all, threads, all.begin(), std::multiplies());
    check_opencl(
        clEnqueueNDRangeKernel(queue_, kernel, 3, nullptr, all.data(), threads.data(), 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  }

 private:
  /// An OpenCL kernel holds its arguments, so threads cannot share one.
  cl_kernel own_copy(const LoadedKernel& loaded) {
    cl_kernel& copy = kernels_[&loaded];
    if (copy != nullptr) return copy;
    cl_int status = CL_SUCCESS;
    copy = clCloneKernel(::sycl::get_native<opencl>(loaded.kernel), &status);
    check_opencl(status, "clCloneKernel");
    return copy;
  }

  void set_arguments(cl_kernel kernel, const Launch& launch) const {
    cl_uint position = 0;
    auto argument = launch.arguments.begin();
    for (const std::optional<Parameter>& parameter : launch.kernel.point.parameters) {
      cl_int status = CL_SUCCESS;
      if (!parameter) {
        status =
            clSetKernelArg(kernel, position, std::max<std::size_t>(launch.grid.shared_bytes, 1), nullptr);
      } else if (parameter->kind == Parameter::Kind::pointer) {
        void* pointer = nullptr;
        std::memcpy(static_cast<void*>(&pointer), *argument++, sizeof pointer);
        status = set_pointer_(kernel, position, pointer);
      } else {
        status = clSetKernelArg(kernel, position, parameter->bytes, *argument++);
      }
      check_opencl(status, "clSetKernelArg");
      ++position;
    }
  }

  clSetKernelArgMemPointerINTEL_fn set_pointer_;
  cl_command_queue queue_ = nullptr;
  std::map<const LoadedKernel*, cl_kernel> kernels_;
};

/// An enqueued launch, with its own copy of the arguments.
struct Job {
  explicit Job(const Launch& launch) : kernel(&launch.kernel), grid(launch.grid) {
    auto argument = launch.arguments.begin();
    for (const std::optional<Parameter>& parameter : kernel->point.parameters) {
      if (parameter) values.emplace_back(static_cast<const char*>(*argument++), parameter->bytes);
    }
  }

  const LoadedKernel* kernel;
  Grid grid;
  std::vector<std::string> values;
  std::optional<::sycl::event> before;
  /// The queue waits for it.
  cl_event done = nullptr;
};

/// Held while a thread tells the runtime that a kernel has ended. The program may answer that by exiting,
/// which must not take the runtime down under the thread.
std::shared_mutex& reporting() {
  static std::shared_mutex& mutex = *new std::shared_mutex;
  [[maybe_unused]] static const int registered = std::atexit([] {
    for (int tries = 0; tries < 1000 && !mutex.try_lock(); ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  return mutex;
}

}  // namespace

class Crew::State {
 public:
  explicit State(const Site& site) : site_(site), context_(::sycl::get_native<opencl>(site.context)) {}

  void run(const Launch& launch) {
    std::unique_lock lock(mutex_);
    if (spare_benches_.empty()) spare_benches_.push_back(&benches_.emplace_back(site_));
    const auto give_back = [this](Bench* bench) {
      const std::scoped_lock again(mutex_);
      spare_benches_.push_back(bench);
    };
    const std::unique_ptr<Bench, decltype(give_back)> bench(spare_benches_.back(), give_back);
    spare_benches_.pop_back();
    lock.unlock();
    bench->run(launch);
  }

  ::sycl::event enqueue(const Launch& launch, ::sycl::queue& queue) {
    Job job(launch);
    // So that a line has its jobs in their queue's order.
    const std::scoped_lock lock(mutex_);
    const std::size_t id = std::hash<::sycl::queue>()(queue);
    const bool served = lines_.contains(id);
    if (!served && idle_ == unserved_.size()) {
      std::thread([this] { serve(); }).detach();
      ++idle_;
    }
    job.before = queue.ext_oneapi_submit_barrier();
    cl_int status = CL_SUCCESS;
    job.done = clCreateUserEvent(context_, &status);
    check_opencl(status, "clCreateUserEvent");
    ::sycl::event end =
        queue.ext_oneapi_submit_barrier({::sycl::make_event<opencl>(std::vector{job.done}, site_.context)});
    lines_[id].push_back(std::move(job));
    if (!served) {
      unserved_.push_back(id);
      wanted_.notify_one();
    }
    return end;
  }

  void rethrow() {
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wanted_.wait(lock, [this] { return !unserved_.empty(); });
      --idle_;
      const auto line = lines_.find(unserved_.front());
      unserved_.pop_front();
      while (!line->second.empty()) {
        Job& job = line->second.front();
        lock.unlock();
        carry_out(job);
        lock.lock();
        line->second.pop_front();
      }
      lines_.erase(line);
      ++idle_;
    }
  }

  void carry_out(Job& job) {
    try {
      guarded("wait for a queue", [&] { job.before.value().wait(); });
      std::vector<const void*> arguments(job.values.size());
      std::ranges::transform(job.values, arguments.begin(),
                             [](const std::string& value) { return value.data(); });
      run({*job.kernel, job.grid, arguments});
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
    const std::shared_lock lock(reporting());
    job.before.reset();
    clSetUserEventStatus(job.done, CL_COMPLETE);
    clReleaseEvent(job.done);
  }

  const Site& site_;
  cl_context context_;
  std::mutex mutex_;
  std::deque<Bench> benches_;
  std::vector<Bench*> spare_benches_;
  /// By queue: the jobs that have not ended. Each line has a thread, or is about to get an idle one.
  std::map<std::size_t, std::deque<Job>> lines_;
  std::deque<std::size_t> unserved_;
  std::size_t idle_ = 0;
  std::condition_variable wanted_;
  std::exception_ptr error_;
};

bool Crew::serves(const ::sycl::device& device) {
  if (!device.is_cpu() || device.get_backend() != opencl) return false;
  cl_device_id id = ::sycl::get_native<opencl>(device);
  std::size_t size = 0;
  check_opencl(clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, nullptr, &size), "clGetDeviceInfo");
  std::string extensions(size, '\0');
  check_opencl(clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, size, extensions.data(), nullptr),
               "clGetDeviceInfo");
  clReleaseDevice(id);
  return extensions.find("cl_intel_exec_by_local_thread") != std::string::npos;
}

Crew::Crew(const Site& site) : state_(std::make_unique<State>(site)) {}
Crew::~Crew() = default;

void Crew::run(const Launch& launch) { state_->run(launch); }

::sycl::event Crew::enqueue(const Launch& launch, ::sycl::queue& queue) {
  return state_->enqueue(launch, queue);
}

void Crew::rethrow() { state_->rethrow(); }

}  // namespace peerloom::backend::sycl
