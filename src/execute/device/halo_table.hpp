#pragma once

#include <array>
#include <vector>

#include "execute/device/station.hpp"
#include "group/heap.hpp"
#include "plan/halo/schedule.hpp"

namespace peerloom::execute {

/// How a halo's memory on a device is laid out. It is the same on all ranks.
struct HaloRoom {
  struct Link {
    /// From the start of a half.
    std::size_t port = 0;
    /// Of payload.
    std::size_t packet_room = 0;
    std::size_t slot_bytes = 0;
    std::size_t slot_count = 0;
  };

  HaloRoom(const plan::halo::Grid& grid, const Station& station);

  std::array<Link, plan::halo::most_links> links{};
  std::size_t half_bytes = 0;
  std::size_t longest_slot = 0;
};

/// A schedule as a kernel runs it.
struct HaloTable {
  std::vector<detail::halo::Step> steps;
  /// Only for an exchange whose faces are all short, and have three axes at most.
  std::vector<detail::halo::Task> tasks;
  backend::Grid grid;
  /// The tensors that have a face which, if all are symmetric, is not staged: a bit for each.
  std::uint32_t long_faces = 0;
};

/// `region` has the halo's memory. The result offers no face.
HaloTable make_halo_table(const plan::halo::Schedule& schedule, const HaloRoom& room,
                          const group::Region& region, std::size_t most_blocks);

}  // namespace peerloom::execute
