#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "backend/compiler.hpp"
#include "backend/device.hpp"

namespace peerloom::kernel {

/// Device source with one kernel, compiled once per target and loaded once per device.
/// The source may include the headers in peerloom/device/. Any thread may use a bundle.
class Bundle {
 public:
  /// The process's one bundle of this source, so that ranks that are threads share the work.
  static Bundle& of(const std::string& source, const std::string& kernel_name);

  Bundle(std::string source, std::string kernel_name)
      : source_(std::move(source)), kernel_name_(std::move(kernel_name)) {}

  /// Compiles on first use. It needs no device.
  const backend::Binary& binary(Backend backend, const std::string& target);
  /// The kernel, if it is on this device already.
  std::optional<backend::Kernel> loaded(const backend::Accelerator& device);
  /// Loads on first use, which waits as `Accelerator::load` does.
  backend::Kernel load(backend::Accelerator& device);

 private:
  std::string source_;
  std::string kernel_name_;
  std::recursive_mutex mutex_;
  std::map<std::string, backend::Binary> binaries_;
  std::map<const backend::Accelerator*, backend::Kernel> kernels_;
};

}  // namespace peerloom::kernel
