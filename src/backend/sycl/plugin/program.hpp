#pragma once

#include <sycl/kernel.hpp>

#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backend/sycl/plugin/queues.hpp"
#include "backend/sycl/spirv.hpp"

namespace peerloom::backend::sycl {

/// A binary on a device, and on those of its annexes that have launched from it.
class Program {
 public:
  /// As `Accelerator::load`.
  Program(const Site& home, const Binary& binary, std::string_view native_code);

  /// Its kernels point into this object.
  Module module();

  static void launch(Kernel kernel, const Grid& grid, std::span<const void* const> arguments,
                     const Queues::Checked& on);

 private:
  struct Entry {
    Program* program;
    std::size_t index;
    EntryPoint point;
  };
  using Kernels = std::vector<::sycl::kernel>;

  Kernels from_spirv(const std::string& code) const;
  Kernels from_native_code(const Site& site) const;
  const Kernels& kernels_at(const Site& site);

  const Site& home_;
  std::vector<Entry> entries_;
  std::string native_code_;
  bool translated_ = false;
  Kernels at_home_;
  std::mutex mutex_;
  std::map<const Site*, Kernels> elsewhere_;
};

}  // namespace peerloom::backend::sycl
