#include "plan/halo/grid.hpp"

#include <fmt/format.h>

#include <numeric>

#include "peerloom/error.hpp"

namespace peerloom::plan::halo {
namespace {

constexpr std::int64_t widest = std::int64_t{1} << 40;

void check(std::span<const HaloAxis> axes, bool corners, int ranks) {
  if (axes.empty() || axes.size() > most_axes)
    throw InvalidArgument(fmt::format("Halo: a grid has 1 to {} axes, not {}", most_axes, axes.size()));
  const auto refuse = [&](std::string_view reason) {
    throw InvalidArgument(fmt::format("Halo: {} ({})", reason, describe(axes, corners)));
  };
  constexpr int last = max_dimensions - 1;
  std::int64_t places = 1;
  for (const HaloAxis& axis : axes) {
    if (axis.axis > last || axis.axis < -last - 1) refuse(fmt::format("no tensor has an axis {}", axis.axis));
    for (const HaloAxis& other : axes) {
      if (&other != &axis && other.axis == axis.axis)
        refuse(fmt::format("axis {} is given twice", axis.axis));
    }
    if (axis.ranks < 1 || axis.ranks > ranks)
      refuse(fmt::format("an axis has 1 to {} ranks in this group", ranks));
    if (axis.before < 0 || axis.after < 0 || axis.before > widest || axis.after > widest)
      refuse("a width is from 0 to 2^40");
    if (!is_named(axis.boundary)) refuse("a boundary is zero, periodic, reflect, replicate or keep");
    places *= axis.ranks;
  }
  if (places != ranks)
    refuse(fmt::format("the grid has {} places, but the group has {} ranks", places, ranks));
}

bool mirrors(const HaloAxis& axis) {
  return axis.boundary == Boundary::reflect || axis.boundary == Boundary::replicate;
}

/// A link's index has a digit in base 3 for each axis, which is one of the first three ways.
std::size_t weight_of(std::size_t axis) { return axis == 0 ? 1 : axis == 1 ? 3 : 9; }
Way way_of(std::size_t index, std::size_t axis) { return static_cast<Way>(index / weight_of(axis) % 3); }

Way opposite(Way way) { return way == Way::before ? Way::after : way == Way::after ? Way::before : way; }

}  // namespace

Link::Ways Link::filled() const { return {opposite(ways[0]), opposite(ways[1]), opposite(ways[2])}; }

Grid::Grid(std::span<const HaloAxis> axes, bool corners, int rank, int ranks)
    : axes_(axes.begin(), axes.end()), rank_(rank), position_(axes.size()) {
  check(axes, corners, ranks);
  for (std::size_t axis = axes.size(); axis-- > 0; rank /= axes[axis].ranks)
    position_[axis] = rank % axes[axis].ranks;
  for (std::size_t index = 1; index < 3 * weight_of(axes.size() - 1); ++index) add_link(index, corners);
  if (const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0); total != 0) {
    for (double& share : shares_) share /= total;
  }
}

void Grid::add_link(std::size_t index, bool corners) {
  Link link{.index = index, .peer = 0};
  int moves = 0;
  bool crosses = false;
  bool zeros = false;
  bool kept = false;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    const HaloAxis& axis = axes_[a];
    const Way way = way_of(index, a);
    int place = position_[a] + (way == Way::before ? -1 : way == Way::after ? 1 : 0);
    link.ways.at(a) = way;
    if (way != Way::within) {
      if (axis.before == 0 && axis.after == 0) return;
      ++moves;
      crosses |= axis.ranks > 1;
    }
    const bool ends = (place < 0 || place == axis.ranks) && axis.boundary != Boundary::periodic;
    if (ends) place = position_[a];
    if (ends && mirrors(axis)) link.ways.at(a) = way == Way::before ? Way::mirror_before : Way::mirror_after;
    zeros |= ends && axis.boundary == Boundary::zero;
    kept |= ends && axis.boundary == Boundary::keep;
    link.peer = link.peer * axis.ranks + (place + axis.ranks) % axis.ranks;
    link.peers_index += static_cast<std::size_t>(ends ? way : opposite(way)) * weight_of(a);
  }
  if (moves > 1 && !corners) return;
  if (crosses) shares_.at(index) = moves == 1 ? 16 : moves == 2 ? 2 : 1;
  if (zeros) link.peer = -1;
  if (!kept) links_.push_back(link);
}

std::string describe(std::span<const HaloAxis> axes, bool corners) {
  std::string text;
  for (const HaloAxis& axis : axes) {
    text +=
        fmt::format("{}axis {} over {} rank{}, widths {} and {}, {}", text.empty() ? "" : "; ", axis.axis,
                    axis.ranks, axis.ranks == 1 ? "" : "s", axis.before, axis.after, name_of(axis.boundary));
  }
  return corners ? text : text + "; faces only";
}

}  // namespace peerloom::plan::halo
