#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/arithmetic.hpp"
#include "peerloom/halo_options.hpp"

namespace peerloom::test {

enum class Order : std::uint8_t {
  row_major,
  channels_last,
  /// The first axis varies fastest, the last runs backwards, and gaps that differ with the rank lie
  /// everywhere.
  scattered,
};

/// A whole array, and how it is split.
struct Domain {
  Dimensions shape;
  std::vector<HaloAxis> grid;
  DataType type = DataType::uint32;
  Order order = Order::row_major;
  bool corners = true;

  int ranks() const {
    int product = 1;
    for (const HaloAxis& axis : grid) product *= axis.ranks;
    return product;
  }
};

/// One rank's slice of the padded whole array, worked out element by element and with nothing of the
/// library's.
class Tile {
 public:
  static constexpr std::int64_t zero = -1;
  static constexpr std::int64_t untouched = -2;

  struct Cell {
    /// In the storage, in bytes.
    std::size_t offset;
    /// The element of the whole array that it holds after an exchange, or one of the two above.
    std::int64_t source;
    bool interior;
  };

  Tile(const Domain& domain, int rank) : domain_(domain), shape_(domain.shape), origin_(domain.shape) {
    for (std::size_t d = 0; d < shape_.size(); ++d) origin_[d] = 0;
    int rest = rank;
    for (auto axis = domain.grid.rbegin(); axis != domain.grid.rend(); rest /= axis++->ranks) {
      const std::size_t d = along(*axis);
      const auto start = [&](int place) { return domain.shape[d] * place / axis->ranks; };
      origin_[d] = start(rest % axis->ranks) - axis->before;
      shape_[d] = start(rest % axis->ranks + 1) + axis->after - origin_[d];
    }
    lay_out(rank);
    std::int64_t count = 1;
    for (const std::int64_t extent : shape_) count *= extent;
    for (std::int64_t position = 0; position < count; ++position) cells_.push_back(cell_at(position));
  }

  const std::vector<Cell>& cells() const { return cells_; }
  std::size_t bytes() const { return bytes_; }
  Tensor in(void* storage) const {
    return {static_cast<std::byte*>(storage) + first_, domain_.type, shape_, strides_};
  }

  /// The storage before an exchange: the interior of the array of that seed, and noise elsewhere.
  std::vector<std::uint8_t> given(std::uint64_t seed) const { return fill(seed, false); }
  std::vector<std::uint8_t> exchanged(std::uint64_t seed) const { return fill(seed, true); }

 private:
  std::size_t along(const HaloAxis& axis) const {
    return static_cast<std::size_t>(axis.axis < 0 ? axis.axis + static_cast<int>(shape_.size()) : axis.axis);
  }

  void lay_out(int rank) {
    const auto element = static_cast<std::int64_t>(size_of(domain_.type));
    strides_ =
        strides_of(shape_, domain_.order == Order::channels_last ? Layout::channels_last : Layout::row_major);
    std::int64_t room = 1;
    for (std::size_t d = 0; d < shape_.size(); ++d) {
      if (domain_.order == Order::scattered) strides_[d] = room = room + 1 + rank % 2;
      room *= shape_[d];
    }
    if (const std::size_t last = shape_.size() - 1; domain_.order == Order::scattered) {
      first_ = (1 + (shape_[last] - 1) * strides_[last]) * element;
      strides_[last] = -strides_[last];
    }
    bytes_ = round_up(static_cast<std::size_t>((room + 2) * element), 256);
  }

  Cell cell_at(std::int64_t position) const {
    std::int64_t offset = 0;
    Dimensions index = shape_;
    for (std::size_t d = shape_.size(); d-- > 0; position /= shape_[d]) {
      index[d] = position % shape_[d] + origin_[d];
      offset += position % shape_[d] * strides_[d];
    }
    int halos = 0;
    std::int64_t source = 0;
    for (const HaloAxis& axis : domain_.grid) {
      const std::size_t d = along(axis);
      const std::int64_t length = domain_.shape[d];
      std::int64_t& i = index[d];
      halos += i - origin_[d] < axis.before || i - origin_[d] >= shape_[d] - axis.after ? 1 : 0;
      if (i >= 0 && i < length) continue;
      switch (axis.boundary) {
        case Boundary::zero: source = std::min(source, zero); break;
        case Boundary::keep: source = untouched; break;
        case Boundary::periodic: i = (i + length) % length; break;
        case Boundary::reflect: i = i < 0 ? -i : 2 * (length - 1) - i; break;
        case Boundary::replicate: i = i < 0 ? 0 : length - 1; break;
      }
    }
    if (halos > 1 && !domain_.corners) source = untouched;
    for (std::size_t d = 0; d < shape_.size() && source >= 0; ++d)
      source = source * domain_.shape[d] + index[d];
    return {static_cast<std::size_t>(first_ + offset * static_cast<std::int64_t>(size_of(domain_.type))),
            source, halos == 0};
  }

  std::vector<std::uint8_t> fill(std::uint64_t seed, bool with_halos) const {
    std::vector<std::uint8_t> storage(bytes_, static_cast<std::uint8_t>(seed | 1));
    for (const Cell& cell : cells_) {
      if (!cell.interior && (!with_halos || cell.source == untouched)) continue;
      const std::uint64_t bits =
          cell.source == zero ? 0 : scramble((seed << 40) + static_cast<std::uint64_t>(cell.source));
      std::memcpy(&storage[cell.offset], &bits, size_of(domain_.type));
    }
    return storage;
  }

  Domain domain_;
  Dimensions shape_;
  /// Where the tile's first element is in the whole array.
  Dimensions origin_;
  Dimensions strides_;
  std::int64_t first_ = 0;
  std::size_t bytes_ = 0;
  std::vector<Cell> cells_;
};

/// A small domain over so many ranks, with everything else drawn from the seed.
inline Domain random_domain(std::uint64_t seed, int ranks) {
  seed <<= 16;
  const auto below = [&](int limit) {
    return static_cast<int>(scramble(++seed) % static_cast<std::uint64_t>(limit));
  };
  const int axes = 1 + below(3);
  const int dimensions = axes + below(7 - axes);
  std::vector<std::int64_t> shape;
  for (int d = 0; d < dimensions; ++d) shape.push_back(1 + below(d + 1 == dimensions || d == 1 ? 8 : 2));
  Domain domain{.shape = Dimensions(shape), .grid = {}, .type = static_cast<DataType>(below(12))};
  domain.order = static_cast<Order>(below(3));
  if (domain.order == Order::channels_last && dimensions < 3) domain.order = Order::row_major;
  domain.corners = below(4) != 0;
  const int first = below(dimensions);
  for (int a = 0; a < axes; ++a) {
    int along = 1 + below(ranks);
    while (ranks % along != 0 || (a + 1 == axes && along != ranks)) ++along;
    ranks /= along;
    const int axis = (first + a) % dimensions;
    const HaloAxis split{below(2) == 0 ? axis : axis - dimensions, along, below(3), below(4),
                         static_cast<Boundary>(below(5))};
    const std::int64_t least = std::max<std::int64_t>({split.before, split.after, 1}) +
                               (split.boundary == Boundary::reflect ? 1 : 0);
    domain.shape[static_cast<std::size_t>(axis)] = least * along + below(3) * below(2 * along + 1);
    domain.grid.push_back(split);
  }
  return domain;
}

}  // namespace peerloom::test
