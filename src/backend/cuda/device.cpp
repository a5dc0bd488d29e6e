#include "backend/cuda/device.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "backend/cuda/compiler.hpp"
#include "backend/cuda/driver.hpp"
#include "backend/cuda/memory.hpp"
#include "backend/cuda/tensor_map.hpp"
#include "base/settings.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cuda {
namespace {

/// A handle of the driver's, with the call that destroys it.
class Owned {
 public:
  Owned(Handle context, const Entry<Handle>& destroy) : context_(context), destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    const Scope scope(context_);
    if (handle_ != nullptr) destroy_.unchecked(handle_);
  }

  Handle context() const { return context_; }
  Handle get() const { return handle_; }
  Handle* out() { return &handle_; }

 private:
  Handle context_;
  const Entry<Handle>& destroy_;
  Handle handle_ = nullptr;
};

class GpuQueue final : public Queue {
 public:
  explicit GpuQueue(Handle context) : stream_(context, driver().stream_destroy) {
    const Scope scope(context);
    driver().stream_create(stream_.out(), stream_non_blocking);
  }
  Stream stream() const override { return {stream_.get()}; }

 private:
  Owned stream_;
};

class GpuEvent final : public Event {
 public:
  explicit GpuEvent(Handle context) : event_(context, driver().event_destroy) {
    const Scope scope(context);
    driver().event_create(event_.out(), event_no_timing);
  }
  void record(Stream stream) override {
    const Scope scope(event_.context());
    driver().event_record(event_.get(), stream.native);
  }
  void hold(Stream stream) override {
    const Scope scope(event_.context());
    driver().stream_wait(stream.native, event_.get(), 0);
  }
  bool reached() override {
    const Scope scope(event_.context());
    return driver().event_query.ready(event_.get());
  }
  void synchronize() override {
    const Scope scope(event_.context());
    driver().event_synchronize(event_.get());
  }

 private:
  Owned event_;
};

class GpuGraph final : public Graph {
 public:
  GpuGraph(Handle context, Stream stream, const std::function<void()>& enqueue)
      : executable_(context, driver().executable_destroy) {
    const Scope scope(context);
    Owned graph(context, driver().graph_destroy);
    driver().begin_capture(stream.native, capture_relaxed);
    try {
      enqueue();
    } catch (...) {
      driver().end_capture.unchecked(stream.native, graph.out());
      throw;
    }
    driver().end_capture(stream.native, graph.out());
    driver().graph_instantiate(executable_.out(), graph.get(), 0);
    driver().graph_upload(executable_.get(), stream.native);
  }
  void launch(Stream stream) override {
    const Scope scope(executable_.context());
    driver().graph_launch(executable_.get(), stream.native);
  }

 private:
  Owned executable_;
};

Handle primary_context(int device) {
  Handle context = nullptr;
  driver().retain_primary_context(&context, device);
  return context;
}

int attribute(int device, int which) {
  int value = 0;
  driver().device_attribute(&value, which, device);
  return value;
}

/// Graphs can hold such launches from CUDA 12.3 on.
bool can_start_early(int device) {
  int version = 0;
  driver().version(&version);
  return version >= 12030 && attribute(device, attribute_major) >= 9;
}

class Gpu final : public Accelerator {
 public:
  Gpu(int index, int device)
      : index_(index), device_(device), context_(primary_context(device)), allocator_(context_, index) {}

  Backend backend() const override { return Backend::cuda; }
  int index() const override { return index_; }
  Handle context() const { return context_; }
  std::string name() const override {
    std::array<char, 256> text{};
    driver().device_name(text.data(), static_cast<int>(text.size()) - 1, device_);
    return text.data();
  }
  Identity identity() const override {
    Identity uuid{};
    driver().device_uuid(uuid.data(), device_);
    return uuid;
  }
  std::string target() const override {
    return fmt::format("sm_{}{}", attribute(device_, attribute_major), attribute(device_, attribute_minor));
  }
  bool runs(const std::string& other) const override { return serves(other, target()); }
  int compute_units() const override { return attribute(device_, attribute_multiprocessors); }

  std::size_t free_bytes() override { return allocator_.free_bytes(); }
  std::shared_ptr<Memory> allocate(std::size_t bytes) override { return allocator_.allocate(bytes); }
  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) override {
    return allocator_.import(descriptor, bytes);
  }
  void admit(const Memory& memory) override { allocator_.admit(memory); }
  bool has_atomics_on_peers() const override { return allocator_.has_atomics_on_peers(); }
  std::shared_ptr<void> host_memory(std::size_t bytes) override { return allocator_.host_memory(bytes); }
  bool reaches(const void* address) override {
    const Scope scope(context_);
    unsigned type = 0;
    return driver().pointer_attribute.unchecked(&type, pointer_memory_type, address) == success;
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<GpuQueue>(context_); }
  std::unique_ptr<Event> create_event() override { return std::make_unique<GpuEvent>(context_); }
  void synchronize(Stream stream) override {
    const Scope scope(context_);
    driver().stream_synchronize(stream.native);
  }
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const Scope scope(context_);
    if (bytes != 0) driver().copy(to, from, bytes, stream.native);
  }
  void clear_new(const Memory& memory, Stream stream) override {
    const Scope scope(context_);
    driver().fill(memory.bytes().data(), 0, memory.bytes().size(), stream.native);
    driver().stream_synchronize(stream.native);
  }
  std::uint64_t stream_id(Stream stream) override {
    const Scope scope(context_);
    std::uint64_t id = 0;
    driver().stream_id(stream.native, &id);
    return id;
  }
  void follow_default_stream(Stream stream) override {
    const Scope scope(context_);
    if (driver().stream_query.ready(nullptr)) return;
    GpuEvent now(context_);
    now.record(Stream{});
    now.hold(stream);
  }

  Module load(const Binary& binary, std::string_view /*native_code*/) override {
    const Scope scope(context_);
    Handle handle = nullptr;
    driver().module_load(&handle, binary.code.c_str());
    Module module;
    for (const Signature& signature : binary.kernels) {
      // With lazy loading, this is the call that puts the code on the GPU, and not the first launch.
      Kernel& kernel = module.kernels.emplace_back();
      driver().module_function(&kernel.native, handle, signature.symbol.c_str());
      allow_all_shared_memory(kernel);
    }
    return module;
  }
  void launch(Kernel kernel, const Grid& grid, std::span<const void* const> arguments,
              Stream stream) override {
    const Scope scope(context_);
    const auto& [blocks, threads, shared_bytes] = grid;
    driver().launch(kernel.native, blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z,
                    static_cast<unsigned>(shared_bytes), stream.native, arguments.data(), nullptr);
  }
  void launch_early(Kernel kernel, const Grid& grid, const void* argument, Stream stream) override {
    const Scope scope(context_);
    const auto& [blocks, threads, shared_bytes] = grid;
    const LaunchAttribute early{launch_programmatic_serialization, {1}};
    const LaunchConfiguration how{.blocks = {blocks.x, blocks.y, blocks.z},
                                  .threads = {threads.x, threads.y, threads.z},
                                  .shared_bytes = static_cast<unsigned>(shared_bytes),
                                  .stream = stream.native,
                                  .attributes = &early,
                                  .attribute_count = starts_early_ ? 1U : 0U};
    driver().launch_with(&how, kernel.native, &argument, nullptr);
  }

  std::uint64_t capture_id(Stream stream) override {
    const Scope scope(context_);
    int status = 0;
    std::uint64_t id = 0;
    driver().capture_info(stream.native, &status, &id, nullptr, nullptr, nullptr);
    return status == 0 ? 0 : id + 1;
  }
  std::unique_ptr<Graph> capture(Stream stream, const std::function<void()>& enqueue) override {
    return std::make_unique<GpuGraph>(context_, stream, enqueue);
  }

 private:
  /// A launch may ask for more than 48 KiB only after this.
  void allow_all_shared_memory(Kernel kernel) const {
    int fixed = 0;
    driver().function_attribute(&fixed, function_shared_bytes, kernel.native);
    driver().set_function_attribute(kernel.native, function_most_dynamic_shared_bytes,
                                    attribute(device_, attribute_most_shared_bytes) - fixed);
  }

  int index_;
  int device_;
  bool starts_early_ = can_start_early(device_);
  Handle context_;
  Allocator allocator_;
};

int start_driver() {
  const Driver& cuda = driver();
  // Streams that share a hardware queue wait for each other's kernels, which deadlocks ranks that are
  // threads on one GPU. The default is 8 queues, and this is the most.
  default_variable("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  int count = 0;
  try {
    cuda.init(0);
    cuda.device_count(&count);
  } catch (const Error& error) {
    throw Unavailable(fmt::format("CUDA does not start: {}", error.what()));
  }
  if (count == 0) throw Unavailable("the CUDA driver finds no GPU");
  return count;
}

}  // namespace

int device_count() {
  static const int count = start_driver();
  return count;
}

Device& open(int index) {
  static std::mutex mutex;
  // Never destroyed: a group in static storage may close after this function's statics are gone.
  static auto& gpus = *new std::map<int, Gpu>;
  const std::scoped_lock lock(mutex);
  int device = 0;
  driver().device_get(&device, index);
  if (attribute(device, attribute_posix_descriptors) == 0) {
    throw Unavailable(fmt::format("GPU {} cannot share its memory through file descriptors", index));
  }
  return gpus.try_emplace(index, index, device).first->second;
}

detail::gemm::hopper::TensorMap make_tensor_map(const Device& gpu, const BoxedTensor& tensor) {
  const Scope scope(dynamic_cast<const Gpu&>(gpu).context());
  constexpr std::array<std::uint32_t, 3> every_element{1, 1, 1};
  detail::gemm::hopper::TensorMap map{};
  // The zeros ask for no interleaving, and for zeros outside.
  driver().encode_tensor_map(&map, tensor_map_uint16, 3, tensor.data, tensor.extents.data(),
                             tensor.strides.data(), tensor.box.data(), every_element.data(), 0,
                             tensor_map_swizzle_128, tensor_map_promote_256, 0);
  return map;
}

}  // namespace peerloom::backend::cuda
