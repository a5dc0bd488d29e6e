#include "group/provider.hpp"

#include <map>
#include <mutex>

#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "group/shmem/provider.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

/// The allocations of this process by address. An allocation belongs to no group until a rendezvous,
/// and ranks that are threads find each other's here.
class Directory {
 public:
  struct Listing {
    std::shared_ptr<backend::Memory> memory;
    const backend::Device* device = nullptr;
    std::uint64_t end = 0;
  };

  static Directory& of_process() {
    // Never destroyed: memory in static storage may be released after this function's statics are gone.
    static Directory& directory = *new Directory;
    return directory;
  }

  /// The result unlists the memory when it is released.
  std::shared_ptr<backend::Memory> add(std::shared_ptr<backend::Memory> memory, std::size_t bytes,
                                       const backend::Device& device) {
    backend::Memory* const object = memory.get();
    const std::uint64_t start = address_of(*object);
    std::shared_ptr<backend::Memory> listed(object, [this, start, owner = std::move(memory),
                                                     birthplace = Birthplace()](backend::Memory*) mutable {
      if (birthplace.forked()) return;  // Another thread may have held the lock at the fork.
      remove(start);
      owner.reset();
    });
    const std::scoped_lock lock(mutex_);
    entries_[start] = {listed, &device, start + bytes};
    return listed;
  }

  Listing find(std::uint64_t address) {
    Listing found;
    {
      const std::scoped_lock lock(mutex_);
      auto after = entries_.upper_bound(address);
      if (after == entries_.begin()) return {};
      --after;
      found = {after->second.memory.lock(), after->second.device, after->second.end};
    }
    const bool inside = found.memory && address <= found.end;
    return inside ? found : Listing();
  }

 private:
  struct Entry {
    std::weak_ptr<backend::Memory> memory;
    const backend::Device* device = nullptr;
    std::uint64_t end = 0;
  };

  static std::uint64_t address_of(const backend::Memory& memory) {
    return reinterpret_cast<std::uintptr_t>(memory.bytes().data());
  }

  void remove(std::uint64_t start) {
    const std::scoped_lock lock(mutex_);
    entries_.erase(start);
  }

  std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
};

/// Each allocation comes straight from the device, so there is no heap to size and freed memory is free.
class Native final : public Provider {
 public:
  Native(backend::Device& device, bool for_threads) : device_(device), for_threads_(for_threads) {}

  std::shared_ptr<backend::Memory> allocate(std::size_t bytes) override {
    auto memory = for_threads_ ? device_.allocate_for_threads(bytes) : device_.allocate(bytes);
    return Directory::of_process().add(std::move(memory), bytes, device_);
  }

  Found find(void* address, std::size_t /*bytes*/) override {
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    const Directory::Listing listing = Directory::of_process().find(at);
    return listing.device == &device_ ? Found{listing.memory, listing.end - at} : Found();
  }

  std::shared_ptr<backend::Memory> attach(const Claim& claim) override {
    if (claim.descriptor != nullptr) {
      if (!*claim.descriptor)
        throw OutOfMemory("cannot receive a peer's memory: too many open files (ulimit -n)");
      return device_.import(*claim.descriptor, claim.ticket.bytes);
    }
    auto memory = Directory::of_process().find(claim.ticket.address).memory;
    if (!memory) throw Error("a peer released its memory during the rendezvous");
    device_.admit(*memory);
    return memory;
  }

 private:
  backend::Device& device_;
  bool for_threads_;
};

}  // namespace

Provider::Ticket Provider::ticket_for(const backend::Memory& memory) const {
  return {.address = address_of(memory.bytes().data()), .bytes = memory.bytes().size()};
}

std::unique_ptr<Provider> make_native_provider(backend::Device& device, bool for_threads) {
  return std::make_unique<Native>(device, for_threads);
}

std::unique_ptr<Provider> make_provider(Member& member, backend::Device& device) {
  auto native = make_native_provider(device, member.size() > 1 && member.one_process());
  if (member.settings().heap == Heap::native) return native;
  return shmem::make_provider(member, device, std::move(native));
}

}  // namespace peerloom::group
