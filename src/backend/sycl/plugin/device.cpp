#include <sycl/platform.hpp>

#include <algorithm>
#include <cstring>
#include <deque>

#include "backend/sycl/compiler.hpp"
#include "backend/sycl/platform.hpp"
#include "backend/sycl/plugin/errors.hpp"
#include "backend/sycl/plugin/memory.hpp"
#include "backend/sycl/plugin/program.hpp"
#include "backend/sycl/plugin/queues.hpp"

namespace peerloom::backend::sycl {
namespace {

namespace info = ::sycl::info::device;
namespace intel_info = ::sycl::ext::intel::info::device;

class Devices;

class SyclDevice final : public Accelerator {
 public:
  SyclDevice(Devices& all, int index, Site site)
      : all_(all), index_(index), queues_(std::move(site)), allocator_(queues_.site()) {}

  Backend backend() const override { return Backend::sycl; }
  int index() const override { return index_; }
  std::string name() const override { return device().get_info<info::name>(); }
  Identity identity() const override {
    // Without an id all devices pass for one, which only makes each rank's share of it smaller.
    if (!device().has(::sycl::aspect::ext_intel_device_info_uuid)) return {};
    return std::bit_cast<Identity>(device().get_info<intel_info::uuid>());
  }
  std::vector<Device*> partition(int compute_units) override;

  std::string target() const override { return device().is_cpu() ? cpu_target : portable_target; }
  bool runs(const std::string& other) const override { return other == portable_target || other == target(); }
  std::string native_target() const override {
    // Level Zero's driver keeps a cache of its own.
    if (device().get_backend() != ::sycl::backend::opencl) return {};
    // A virtual machine may hide the model, so the vector width speaks for the instruction set.
    return fmt::format("{} {} x{} {}", name(), id(), device().get_info<info::native_vector_width_char>(),
                       device().get_info<info::driver_version>());
  }
  /// On Intel's GPUs SYCL counts vector engines, but a block needs a whole Xe-core.
  int compute_units() const override {
    const bool has_cores =
        device().is_gpu() && device().has(::sycl::aspect::ext_intel_gpu_eu_count_per_subslice);
    const unsigned engines = has_cores ? device().get_info<intel_info::gpu_eu_count_per_subslice>() : 1;
    return static_cast<int>(
        std::max(device().get_info<info::max_compute_units>() / std::max(engines, 1U), 1U));
  }
  Concurrency concurrency() const override {
    // SYCL does not promise that a GPU runs two queues at once.
    return {.threads = !device().is_cpu(), .queues = queues_.run_side_by_side() ? 64 : 1};
  }

  std::size_t free_bytes() override { return allocator_.free_bytes(); }
  std::shared_ptr<Memory> allocate(std::size_t bytes) override { return allocator_.allocate(bytes); }
  std::shared_ptr<Memory> allocate_for_threads(std::size_t bytes) override {
    return allocator_.allocate_for_threads(bytes);
  }
  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) override {
    return allocator_.import(descriptor, bytes);
  }
  void admit(const Memory& memory) override { allocator_.admit(memory); }
  bool reaches(const void* address) override { return allocator_.reaches(address); }
  std::shared_ptr<void> host_memory(std::size_t bytes) override { return allocator_.host_memory(bytes); }

  std::unique_ptr<Queue> create_queue() override { return queues_.create(); }
  Stream in_caller(Stream stream) override { return queues_.in_caller(stream); }
  Stream default_stream() override { return {&queues_.default_queue()}; }
  std::unique_ptr<Event> create_event() override { return queues_.create_event(); }
  void synchronize(Stream stream) override { queues_.finish(stream); }
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    queues_.copy(to, from, bytes, stream);
  }
  void clear_new(const Memory& memory, Stream stream) override {
    if (allocator_.starts_clear(memory)) return;
    ::sycl::queue& queue = *queues_.check(stream);
    guarded("clear memory", [&] { queue.memset(memory.bytes().data(), 0, memory.bytes().size()); });
    queues_.finish(stream);
  }
  std::uint64_t stream_id(Stream stream) override {
    const ::sycl::queue* queue = queues_.check(stream);
    return queue != nullptr ? std::hash<::sycl::queue>()(*queue) : ~std::uint64_t{0};
  }
  void follow_default_stream(Stream /*stream*/) override { queues_.finish_default(); }

  Module load(const Binary& binary, std::string_view native_code) override {
    auto program = std::make_unique<Program>(queues_.site(), binary, native_code);
    const std::scoped_lock lock(mutex_);
    return programs_.emplace_back(std::move(program))->module();
  }
  void launch(Kernel kernel, const Grid& grid, std::span<const void* const> arguments,
              Stream stream) override {
    queues_.launch({*static_cast<const LoadedKernel*>(kernel.native), grid, arguments}, stream);
  }

  bool has_graphs() const override { return false; }
  std::uint64_t capture_id(Stream /*stream*/) override { return 0; }
  std::unique_ptr<Graph> capture(Stream /*stream*/, const std::function<void()>& /*enqueue*/) override {
    throw Unavailable("the SYCL backend has no graphs");
  }

 private:
  const ::sycl::device& device() const { return queues_.site().device; }
  unsigned id() const {
    return device().has(::sycl::aspect::ext_intel_device_id) ? device().get_info<intel_info::device_id>() : 0;
  }

  Devices& all_;
  int index_;
  Queues queues_;
  Allocator allocator_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Program>> programs_;
};

bool is_usable(const ::sycl::device& device) {
  const bool takes_spirv = device.get_backend() == ::sycl::backend::opencl ||
                           device.get_backend() == ::sycl::backend::ext_oneapi_level_zero;
  return takes_spirv && (device.is_gpu() || device.is_cpu()) && device.has(::sycl::aspect::atomic64) &&
         device.has(::sycl::aspect::usm_device_allocations) &&
         device.has(::sycl::aspect::usm_host_allocations);
}

/// Those of the best platform: GPUs before the CPU, and through Level Zero before OpenCL. One platform has
/// one default context, and lists no device twice.
std::vector<::sycl::device> choose_devices() {
  std::vector<::sycl::device> devices = ::sycl::device::get_devices();
  std::erase_if(devices, std::not_fn(is_usable));
  if (devices.empty()) {
    throw Unavailable(
        "DPC++ finds no device that has USM and takes SPIR-V; see what sycl-ls lists, and "
        "ONEAPI_DEVICE_SELECTOR. The CPU needs Intel's OpenCL runtime, and a TBB that loads with this "
        "system's libstdc++");
  }
  const ::sycl::device best = *std::ranges::max_element(devices, {}, [](const ::sycl::device& device) {
    return std::pair(device.is_gpu(), device.get_backend() == ::sycl::backend::ext_oneapi_level_zero);
  });
  std::erase_if(devices,
                [&](const ::sycl::device& device) { return device.get_platform() != best.get_platform(); });
  return devices;
}

class Devices final : public Platform {
 public:
  Devices() {
    for (const ::sycl::device& device : choose_devices()) add({device, default_context(device)});
    count_ = static_cast<int>(devices_.size());
  }

  int device_count() const override { return count_; }
  Device* find(int index) override {
    const std::scoped_lock lock(mutex_);
    return index >= 0 && index < std::ssize(devices_) ? &devices_[static_cast<std::size_t>(index)] : nullptr;
  }

  /// Level Zero's contexts cover the parts of their devices. OpenCL's do not.
  std::vector<Device*> add_parts(const std::vector<::sycl::device>& parts) {
    const bool covered = parts.front().get_backend() != ::sycl::backend::opencl;
    const ::sycl::context context = covered ? default_context(parts.front()) : ::sycl::context(parts);
    const std::scoped_lock lock(mutex_);
    std::vector<Device*> added(parts.size());
    std::ranges::transform(parts, added.begin(), [&](const ::sycl::device& part) {
      return &add({part, context});
    });
    return added;
  }

 private:
  static ::sycl::context default_context(const ::sycl::device& device) {
    return device.get_platform().khr_get_default_context();
  }
  Device& add(const Site& site) {
    return devices_.emplace_back(*this, static_cast<int>(devices_.size()), site);
  }

  std::mutex mutex_;
  std::deque<SyclDevice> devices_;
  int count_ = 0;
};

std::vector<Device*> SyclDevice::partition(int compute_units) {
  using ::sycl::info::partition_affinity_domain;
  using ::sycl::info::partition_property;
  const int whole = this->compute_units();
  if (compute_units < 1 || compute_units > whole) {
    throw InvalidArgument(fmt::format("a part of SYCL device {} can have 1 to {} compute units, not {}",
                                      index_, whole, compute_units));
  }
  try {
    if (device().is_cpu()) {
      return all_.add_parts(device().create_sub_devices<partition_property::partition_equally>(
          static_cast<std::size_t>(compute_units)));
    }
    // A GPU comes apart only into its tiles.
    const auto tiles = device().create_sub_devices<partition_property::partition_by_affinity_domain>(
        partition_affinity_domain::next_partitionable);
    const int each = whole / static_cast<int>(tiles.size());
    if (each == compute_units) return all_.add_parts(tiles);
    throw Unavailable(fmt::format("the parts of SYCL device {} have {} compute units each", index_, each));
  } catch (const ::sycl::exception& error) {
    throw Unavailable(fmt::format("SYCL device {} cannot be divided into parts of {} compute units: {}",
                                  index_, compute_units, error.what()));
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) Platform* peerloom_open_sycl_platform(const char* version) {
  if (std::strcmp(version, PEERLOOM_VERSION) != 0) {
    throw Unavailable(fmt::format("the SYCL plug-in is of Peerloom {}, not {}", PEERLOOM_VERSION, version));
  }
  try {
    // Never destroyed: a group in static storage may close after the plug-in's statics are gone.
    static Devices& devices = *new Devices;
    return &devices;
  } catch (const ::sycl::exception& error) {
    throw Unavailable(fmt::format("SYCL does not start: {}", error.what()));
  }
}

}  // namespace peerloom::backend::sycl
