#pragma once

#include <string>
#include <vector>

#include "backend/device.hpp"
#include "backend/sycl/plugin/launch.hpp"
#include "backend/sycl/plugin/site.hpp"

namespace peerloom::backend::sycl {

/// A binary on a device.
class Program {
 public:
  /// As `Accelerator::load`.
  Program(const Site& site, const Binary& binary, std::string_view native_code);

  /// Its kernels point into this object, each at a `LoadedKernel`.
  Module module();

 private:
  std::vector<LoadedKernel> kernels_;
  /// Empty unless the device has translated the binary.
  std::string native_code_;
};

}  // namespace peerloom::backend::sycl
