#include "kernel/bundle.hpp"

#include <array>
#include <utility>

#include "backend/compiler.hpp"

namespace peerloom::kernel {
namespace {

constexpr auto device_headers = std::to_array<backend::Header>({
#include "embedded_headers.inc"
});

}  // namespace

Bundle& Bundle::of(const std::string& source, const std::string& kernel_name) {
  static std::mutex mutex;
  // Never destroyed: graphs may replay its kernels until the process ends.
  static auto& bundles = *new std::map<std::pair<std::string, std::string>, Bundle>;
  const std::scoped_lock lock(mutex);
  return bundles.try_emplace({source, kernel_name}, source, kernel_name).first->second;
}

const std::string& Bundle::binary(Backend backend, const std::string& target) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = binaries_.find(target); found != binaries_.end()) return found->second;
  return binaries_.emplace(target, backend::compile(backend, source_, device_headers, target)).first->second;
}

std::optional<backend::Kernel> Bundle::loaded(const backend::Accelerator& device) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(&device);
  return found == kernels_.end() ? std::nullopt : std::optional(found->second);
}

backend::Kernel Bundle::load(backend::Accelerator& device) {
  const std::scoped_lock lock(mutex_);
  if (const auto kernel = loaded(device)) return *kernel;
  const backend::Kernel kernel = device.load(binary(device.backend(), device.target()), kernel_name_.c_str());
  kernels_.emplace(&device, kernel);
  return kernel;
}

}  // namespace peerloom::kernel
