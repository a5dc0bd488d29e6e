#include "devices.hpp"

#include <fmt/core.h>

#include <cstring>

#include "base/library.hpp"
#include "base/names.hpp"
#include "base/settings.hpp"
#include "errors.hpp"

namespace peerloom::nccl {
namespace {

template <class... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  static const Library& driver =
      *new Library("the CUDA driver", std::array<std::string, 1>{"libcuda.so.1"}, "");
  return reinterpret_cast<int (*)(Arguments...)>(driver.find(name))(arguments...);
}

/// The arguments must have the types that the function takes.
template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  if (const int error = try_driver(name, arguments...); error != 0)
    throw Refusal(Result::cuda_error, fmt::format("{} failed with CUDA error {}", name, error));
}

/// Makes the device current, since a thread may drive several.
class Scope {
 public:
  explicit Scope(const Device& device) {
    void* context = nullptr;
    driver("cuDeviceGet", &device_, device.index());
    driver("cuDevicePrimaryCtxRetain", &context, device_);
    driver("cuCtxPushCurrent_v2", context);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    void* context = nullptr;
    try_driver("cuCtxPopCurrent_v2", &context);
    try_driver("cuDevicePrimaryCtxRelease_v2", device_);
  }

 private:
  int device_ = 0;
};

}  // namespace

Backend chosen_backend() {
  const auto backend = parse<Backend>("PEERLOOM_BACKEND", read_variable("PEERLOOM_BACKEND").value_or("cuda"));
  if (backend == Backend::sycl)
    throw InvalidArgument("PEERLOOM_BACKEND: NCCL's interface runs on cuda or cpu, not on sycl");
  return backend;
}

Device current_device() {
  if (chosen_backend() == Backend::cpu) return Device(Backend::cpu);
  int index = 0;
  if (Device::count(Backend::cuda) == 0 || try_driver("cuCtxGetDevice", &index) != 0) index = 0;
  return Device(Backend::cuda, index);
}

void follow(const Device& device, Stream stream, Stream other) {
  if (device.backend() == Backend::cpu) return;
  constexpr unsigned no_timing = 2;
  const Scope scope(device);
  void* event = nullptr;
  driver("cuEventCreate", &event, no_timing);
  const std::shared_ptr<void> owned(event, [](void* made) { try_driver("cuEventDestroy_v2", made); });
  driver("cuEventRecord", event, other.native);
  driver("cuStreamWaitEvent", stream.native, event, 0U);
}

void synchronize(const Device& device) {
  if (device.backend() == Backend::cpu) return;
  const Scope scope(device);
  driver("cuCtxSynchronize");
}

std::shared_ptr<void> copy_of(const Device& device, const void* data, std::size_t bytes, Stream stream) {
  if (device.backend() == Backend::cpu) {
    const std::shared_ptr<std::byte[]> copy(new std::byte[bytes]);
    std::memcpy(copy.get(), data, bytes);
    return copy;
  }
  const auto scope = std::make_shared<Scope>(device);
  void* room = nullptr;
  driver("cuMemAllocAsync", &room, bytes, stream.native);
  std::shared_ptr<void> copy(
      room, [scope, stream](void* made) { try_driver("cuMemFreeAsync", made, stream.native); });
  driver("cuMemcpyDtoDAsync_v2", room, data, bytes, stream.native);
  return copy;
}

}  // namespace peerloom::nccl
