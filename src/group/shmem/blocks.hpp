#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "group/shmem/session.hpp"

namespace peerloom::group::shmem {

/// One allocation of the library's. It is in use for as long as anything but `Blocks` refers to it.
struct Block {
  std::byte* start = nullptr;
  /// As asked for. The block has whole pages.
  std::size_t bytes = 0;

  std::size_t extent() const;
};

/// What Peerloom has allocated with a library, in an order that is the same on all PEs.
///
/// Freeing is collective and releasing is not. So a block stays until the next allocation finds that no PE
/// uses it, whichever groups it served.
class Blocks {
 public:
  static Blocks& of(Session& session);

  /// Collective over a group of all PEs, in a turn. Throws the same on all of them.
  /// `sharers` is the number of PEs on this one's device.
  std::shared_ptr<const Block> allocate(Member& member, const Call& call, backend::Device& device,
                                        int sharers);

  /// Null unless one holds the address.
  std::shared_ptr<const Block> find(const std::byte* address);

  /// The first block, which is never freed. Heaps may start at different addresses, so PEs name a place by
  /// its distance from this. Null until a group of all PEs has allocated.
  std::byte* anchor() const { return anchor_.load(); }

 private:
  explicit Blocks(Session& session) : session_(session) {}

  std::vector<Block> agree_on_unused(Member& member, const Call& call);
  void check_room(std::size_t bytes, const std::vector<Block>& unused, backend::Device& device,
                  int sharers) const;

  Session& session_;
  std::atomic<std::byte*> anchor_ = nullptr;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Block>> blocks_;
};

}  // namespace peerloom::group::shmem
