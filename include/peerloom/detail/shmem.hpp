#pragma once

#include <cstddef>

#include "peerloom/export.hpp"

/// Not public: what peerloom/ishmem.hpp and the library share.
namespace peerloom::detail {

/// The calls that differ between SHMEM libraries only by their prefix.
struct ShmemCalls {
  int (*my_pe)() = nullptr;
  int (*n_pes)() = nullptr;
  void* (*align)(std::size_t alignment, std::size_t bytes) = nullptr;
  void (*free)(void* address) = nullptr;
  void* (*ptr)(const void* address, int pe) = nullptr;
  void (*finalize)() = nullptr;
};

struct IshmemCalls {
  ShmemCalls calls;
  int (*init_thread)(int requested, int* provided) = nullptr;
  void (*query_initialized)(int* initialized) = nullptr;
};

/// Keeps the address. Returns true.
PEERLOOM_API bool offer_ishmem(const IshmemCalls* calls) noexcept;

}  // namespace peerloom::detail
