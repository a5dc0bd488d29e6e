#pragma once

#include <cstdint>
#include <memory>

#include "backend/device.hpp"
#include "peerloom/options.hpp"

namespace peerloom::group {

/// A source of memory that can be made symmetric.
class Provider : public backend::Resource {
 public:
  /// What a peer needs to know to reach an allocation.
  struct Ticket {
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
  };

  /// The same ticket, as a peer holds it.
  struct Claim {
    Ticket ticket;
    /// From `Memory::share`, unless the owner is in this process.
    const Descriptor* descriptor = nullptr;
  };

  struct Found {
    std::shared_ptr<backend::Memory> memory;
    /// From the address to the end of what was asked for, which may be short of the mapping's.
    std::size_t room = 0;
  };

  /// On this rank alone. Throws `OutOfMemory`.
  virtual std::shared_ptr<backend::Memory> allocate(std::size_t bytes) = 0;
  /// The allocation of this process that holds `address`, if any.
  virtual Found find(const void* address) = 0;
  /// Makes a peer's allocation addressable by this rank's device.
  virtual std::shared_ptr<backend::Memory> attach(const Claim& claim) = 0;
};

/// `for_threads` promises that no other process will map what it allocates.
std::unique_ptr<Provider> make_provider(Heap heap, backend::Device& device, bool for_threads = false);

}  // namespace peerloom::group
