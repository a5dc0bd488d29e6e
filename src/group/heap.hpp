#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "group/member.hpp"
#include "group/provider.hpp"

namespace peerloom::group {

class Transport;

/// One window of symmetric memory, as one rank sees it.
struct Region {
  std::size_t bytes = 0;
  std::byte* local = nullptr;
  /// By rank: where this rank reaches the peer's copy. For a peer on another host, a `Far` address.
  std::vector<std::byte*> peers;
  /// By rank: where the peer reaches this rank's copy. A no-copy call tells each peer this address.
  std::vector<std::uint64_t> seen_at;
  /// By rank: where the peer has its own copy. Unlike `peers`, it shows when two regions are the same memory.
  std::vector<std::uint64_t> homes;
  std::vector<std::shared_ptr<backend::Memory>> memory;
  /// A bit for each rank on another host, and what keeps their copies.
  std::uint64_t remote = 0;
  std::shared_ptr<void> far_hold;
};

/// A place in a region.
struct Location {
  std::shared_ptr<const Region> region;
  std::size_t offset = 0;

  explicit operator bool() const { return region != nullptr; }
  std::byte* on(int peer) const { return region->peers[static_cast<std::size_t>(peer)] + offset; }
  std::uint64_t seen_by(int peer) const { return region->seen_at[static_cast<std::size_t>(peer)] + offset; }
};

/// The symmetric memory of one rank in one group.
///
/// A rank keeps a region mapped until every rank has released it, since a peer that still holds it may
/// name it in a call, and until its own device is done with it, since unmapping does not wait for kernels.
class SymmetricHeap : public std::enable_shared_from_this<SymmetricHeap> {
 public:
  /// `transport` is null on one host, and otherwise must outlive the heap's part in the group.
  SymmetricHeap(Member& member, backend::Device& device, std::unique_ptr<Provider> provider, Stream stream,
                Transport* transport = nullptr);

  Transport* transport() const { return transport_; }

  /// Collective. Dropping the last reference, on any thread, releases the region.
  std::shared_ptr<const Region> allocate(std::size_t bytes);
  std::shared_ptr<const Region> rendezvous(void* data, std::size_t bytes);
  /// As `allocate`, for the library's own use: the region lasts as long as the reference, and `find` ignores
  /// it. Errors and stuck jobs show it as a part of `call`.
  std::shared_ptr<const Region> allocate_private(std::size_t bytes, Call::Kind call = Call::Kind::start);

  backend::Device& device() const { return device_; }

  /// Empty unless one region holds all of these bytes.
  Location find(const void* data, std::size_t bytes) const;
  /// Grows whenever what `find` gives may have changed.
  std::uint64_t changes() const { return changes_.load(std::memory_order_relaxed); }
  /// Whether it is one of this heap's, and has not been released.
  bool holds(const Region* region) const;
  /// Whether these bytes lie in several regions that put them at different places of `peer`.
  bool is_ambiguous(const void* data, std::size_t bytes, int peer) const;

  /// Tells the heap how to learn whether the device has finished all that was enqueued.
  void attach(std::function<bool()> device_idle);
  /// For a rank that leaves: peers need keep nothing for it, and the heap no longer touches the group.
  void detach();
  /// Whether a released region is kept only because the device may still be using it.
  bool awaits_device();
  /// Unmaps what all ranks are done with.
  void sweep();

 private:
  struct Entry {
    std::shared_ptr<const Region> region;
    std::size_t slot = 0;
    std::uint64_t id = 0;
    bool let_go = false;
  };

  std::shared_ptr<const Region> connect(const Call& call, const std::shared_ptr<backend::Memory>& memory,
                                        std::byte* data, const Failure& failure, bool window);
  std::shared_ptr<const Region> make(const Call& call, bool window);
  std::shared_ptr<const Region> publish(const Call& call, std::shared_ptr<const Region> region);
  void release(std::uint64_t id);
  void let_go(std::vector<Entry>& entries);

  Member& member_;
  backend::Device& device_;
  Stream stream_;
  Transport* transport_;
  std::unique_ptr<Provider> provider_;
  Birthplace birthplace_;
  std::uint64_t windows_made_ = 0;

  mutable std::mutex live_mutex_;
  std::vector<Entry> live_;
  std::atomic<std::uint64_t> changes_ = 0;

  std::mutex released_mutex_;
  std::vector<Entry> released_;
  std::function<bool()> device_idle_;
};

}  // namespace peerloom::group
