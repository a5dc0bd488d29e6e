#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "peerloom/halo_options.hpp"

namespace peerloom {

template <>
struct Names<Boundary> {
  static constexpr auto all =
      std::to_array<std::string_view>({"zero", "periodic", "reflect", "replicate", "keep"});
};

}  // namespace peerloom

namespace peerloom::plan::halo {

inline constexpr std::size_t most_axes = 3;
inline constexpr std::size_t most_links = 27;

/// Where a region lies along one axis of the grid, and what is beyond it.
enum class Way : std::uint8_t { within, before, after, mirror_before, mirror_after };

/// One direction from a rank's interior: a face, an edge or a corner of it. The rank's halo there and its
/// *edge*, the part of the interior next to that halo, pair with those of one link of one rank. So two links
/// stay apart where they have the same peer, as on a periodic axis of two ranks.
struct Link {
  using Ways = std::array<Way, most_axes>;

  /// It names the direction alike on all ranks.
  std::size_t index = 0;
  Ways ways{};
  /// It may be this rank. With -1 the halo is outside the domain, and gets zeros.
  int peer = -1;
  std::size_t peers_index = 0;

  /// The ways of the halo that this link's edge fills.
  Ways filled() const;
};

/// One rank's place in a grid.
class Grid {
 public:
  /// Throws `InvalidArgument` unless such a grid can be, with that many ranks.
  Grid(std::span<const HaloAxis> axes, bool corners, int rank, int ranks);

  std::span<const HaloAxis> axes() const { return axes_; }
  int rank() const { return rank_; }
  const std::vector<int>& position() const { return position_; }
  /// Those with anything to do.
  std::span<const Link> links() const { return links_; }

  /// The part of the staging memory that a link gets, the same on all ranks. It is 0 if that link has no
  /// other rank at its end anywhere in the grid.
  double share(std::size_t index) const { return shares_.at(index); }

 private:
  void add_link(std::size_t index, bool corners);

  std::vector<HaloAxis> axes_;
  int rank_;
  std::vector<int> position_;
  std::vector<Link> links_;
  std::array<double, most_links> shares_{};
};

/// "axis 2 over 4 ranks, widths 1 and 1, periodic; axis 3 ...".
std::string describe(std::span<const HaloAxis> axes, bool corners);

}  // namespace peerloom::plan::halo
