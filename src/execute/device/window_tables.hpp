#pragma once

#include <map>
#include <memory>
#include <vector>

#include "execute/device/lane.hpp"
#include "group/heap.hpp"
#include "peerloom/device/peers.hpp"

namespace peerloom::execute {

/// The device memory behind a rank's `device::Peers`: the flags of barriers, and for each window that has a
/// handle a table of where its copies are. Handles point at tables so that they stay small whatever the
/// number of ranks.
class WindowTables {
 public:
  static std::size_t bytes_for(int ranks);

  /// Takes the end of each rank's arena.
  WindowTables(backend::Accelerator& device, Stream own_stream, const group::SymmetricHeap& heap, Lane& lane,
               const group::Region& arena);

  /// The first time for a window, this waits for the rank's own stream. Refuses a window of another group.
  device::Peers handle(const detail::Identity& self, const std::shared_ptr<const group::Region>& window);

 private:
  std::byte* table(std::size_t slot) const;
  void write(std::size_t slot, const std::vector<std::byte*>& addresses);
  std::size_t free_slot();

  backend::Accelerator& device_;
  Stream own_stream_;
  const group::SymmetricHeap& heap_;
  Lane& lane_;
  const group::Region& arena_;
  std::size_t start_;
  std::size_t slots_used_ = 0;
  std::map<std::weak_ptr<const group::Region>, std::size_t, std::owner_less<>> slots_;
  std::vector<std::size_t> freed_;
};

}  // namespace peerloom::execute
