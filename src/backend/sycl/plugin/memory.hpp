#pragma once

#include <memory>

#include "backend/device.hpp"
#include "backend/spare_pages.hpp"
#include "backend/sycl/plugin/level_zero.hpp"
#include "backend/sycl/plugin/site.hpp"

namespace peerloom::backend::sycl {

/// The memory of one device. Threads share USM. Processes share Level Zero's allocations where it runs the
/// device, and otherwise the host's memory, where the device can address that.
class Allocator {
 public:
  explicit Allocator(const Site& site);

  std::size_t free_bytes() const;
  std::shared_ptr<Memory> allocate(std::size_t bytes) const;
  std::shared_ptr<Memory> allocate_for_threads(std::size_t bytes) const;
  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) const;
  void admit(const Memory& memory) const;
  /// Whether `allocate` has returned this memory as zeros.
  bool starts_clear(const Memory& memory) const;
  bool reaches(const void* address) const;
  std::shared_ptr<void> host_memory(std::size_t bytes);

 private:
  const Site& site_;
  bool addresses_host_;
  /// Null unless Level Zero runs the device.
  std::unique_ptr<level_zero::Allocator> level_zero_;
  SparePages spare_pages_;
};

}  // namespace peerloom::backend::sycl
