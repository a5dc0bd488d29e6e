#pragma once

#include <atomic>
#include <memory>

#include "backend/cuda/driver.hpp"
#include "backend/device.hpp"
#include "backend/spare_pages.hpp"

namespace peerloom::backend::cuda {

/// The memory of one GPU, through the virtual-memory API. None of its calls waits for a running kernel.
class Allocator {
 public:
  Allocator(Handle context, int device) : context_(context), device_(device) {}

  std::size_t free_bytes() const;
  std::shared_ptr<Memory> allocate(std::size_t bytes) const;
  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes);
  void admit(const Memory& memory);
  bool has_atomics_on_peers() const { return has_atomics_on_peers_; }
  std::shared_ptr<void> host_memory(std::size_t bytes);

 private:
  Handle context_;
  int device_;
  std::atomic<bool> has_atomics_on_peers_ = true;
  SparePages spare_pages_;
};

}  // namespace peerloom::backend::cuda
