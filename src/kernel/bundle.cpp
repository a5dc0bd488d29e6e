#include "kernel/bundle.hpp"

#include <algorithm>
#include <utility>

namespace peerloom::kernel {
namespace {

std::vector<Header> device_headers() {
  return {
#include "embedded_headers.inc"
  };
}

}  // namespace

Bundle& Bundle::of(const std::string& source, const std::string& kernel_name) {
  static std::mutex mutex;
  // Never destroyed: graphs may replay its kernels until the process ends.
  static auto& bundles = *new std::map<std::pair<std::string, std::string>, Bundle>;
  const std::scoped_lock lock(mutex);
  return bundles.try_emplace({source, kernel_name}, source, kernel_name).first->second;
}

const backend::Binary& Bundle::binary(Backend backend, const std::string& target) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = binaries_.find(target); found != binaries_.end()) return found->second;
  backend::Compiler& compiler = backend::compiler(backend);
  const Source source{.text = source_, .headers = device_headers(), .options = compiler.exact_arithmetic()};
  return binaries_.emplace(target, compiler.compile(source, target)).first->second;
}

std::optional<backend::Kernel> Bundle::loaded(const backend::Accelerator& device) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(&device);
  return found == kernels_.end() ? std::nullopt : std::optional(found->second);
}

backend::Kernel Bundle::load(backend::Accelerator& device) {
  const std::scoped_lock lock(mutex_);
  if (const auto kernel = loaded(device)) return *kernel;
  const backend::Binary& code = binary(device.backend(), device.target());
  const auto place = std::ranges::find(code.kernels, kernel_name_, &backend::Signature::name);
  const backend::Kernel kernel = device.load(code, {}).kernels.at(place - code.kernels.begin());
  kernels_.emplace(&device, kernel);
  return kernel;
}

}  // namespace peerloom::kernel
