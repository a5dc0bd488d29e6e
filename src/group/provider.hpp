#pragma once

#include <cstdint>
#include <memory>

#include "backend/device.hpp"
#include "group/call.hpp"

namespace peerloom::group {

class Member;

/// A source of memory that can be made symmetric.
class Provider : public backend::Resource {
 public:
  /// What a peer needs to know to reach an allocation.
  struct Ticket {
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    /// Whether a SHMEM library maps it, so that no descriptor is needed, and where it is in that heap.
    bool from_library = false;
    std::uint64_t place = 0;
  };

  /// The same ticket, as a peer holds it.
  struct Claim {
    Ticket ticket;
    int peer = 0;
    /// From `Memory::share`, unless the owner is in this process or the memory is a library's.
    const Descriptor* descriptor = nullptr;
  };

  struct Found {
    std::shared_ptr<backend::Memory> memory;
    /// From the address to the end of what was asked for, which may be short of the mapping's.
    std::size_t room = 0;
  };

  /// On this rank alone. Throws `OutOfMemory`.
  virtual std::shared_ptr<backend::Memory> allocate(std::size_t bytes) = 0;
  /// Collective, as part of `call`, and throws the same on all ranks. Null if each is to `allocate`.
  virtual std::shared_ptr<backend::Memory> allocate_together(const Call& /*call*/) { return nullptr; }
  /// The allocation of this process that holds `address`, if any. `bytes` stands for the size of one whose
  /// own is unknown.
  virtual Found find(void* address, std::size_t bytes) = 0;
  virtual Ticket ticket_for(const backend::Memory& memory) const;
  /// Makes a peer's allocation addressable by this rank's device.
  virtual std::shared_ptr<backend::Memory> attach(const Claim& claim) = 0;
};

/// `for_threads` promises that no other process will map what it allocates.
std::unique_ptr<Provider> make_native_provider(backend::Device& device, bool for_threads = false);

/// Collective. For the heap that the member's settings name, which must be the same on all ranks.
std::unique_ptr<Provider> make_provider(Member& member, backend::Device& device);

}  // namespace peerloom::group
