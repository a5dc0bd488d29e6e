#include "plan/halo/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/arithmetic.hpp"
#include "base/tensor.hpp"
#include "peerloom/error.hpp"

namespace peerloom::plan::halo {
namespace {

/// The positions of an `Edges`' members among the tensors.
constexpr std::size_t send_before = 0;
constexpr std::size_t send_after = 1;
constexpr std::size_t receive_before = 2;
constexpr std::size_t receive_after = 3;
constexpr std::size_t edge_tensors = 4;

bool is_before(Way way) { return way == Way::before || way == Way::mirror_before; }
bool is_mirror(Way way) { return way == Way::mirror_before || way == Way::mirror_after; }
std::int64_t width_of(const HaloAxis& axis, Way way) { return is_before(way) ? axis.before : axis.after; }

/// A halo or an edge.
struct Region {
  std::size_t tensor;
  Box box;
  /// The strides that decide in which order it travels.
  Dimensions layout;
  /// The axes along which its elements are copies of one.
  Order replicated{};
  /// As `Label::narrow`.
  std::uint8_t narrow = 0;
};

class Scheduler {
 public:
  Scheduler(const Grid& grid, Operation operation, std::span<const Tensor> tensors)
      : grid_(grid), operation_(operation), call_(name_of_call(operation)), tensors_(tensors) {
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) check(tensor);
  }

  std::vector<Step> steps() {
    // By the ways of the halo, which both ends of a link know.
    std::map<Link::Ways, std::pair<const Link*, const Link*>> stages;
    for (const Link& link : grid_.links()) {
      if (link.peer >= 0) stages[link.ways].first = &link;
      if (link.peer >= 0) stages[link.filled()].second = &link;
    }
    for (const Link& link : grid_.links()) {
      for (std::size_t operand = 0; operand < operands() && link.peer < 0; ++operand)
        add({.kind = Step::Kind::clear, .in = side(link, operand, true)});
    }
    for (const auto& [ways, links] : stages) {
      for (std::size_t operand = 0; operand < operands(); ++operand)
        add_stage(links.first, links.second, operand);
    }
    return std::move(steps_);
  }

 private:
  bool by_edges() const { return operation_ == Operation::edges; }
  std::size_t operands() const { return by_edges() ? 1 : tensors_.size(); }

  [[noreturn]] void refuse(const Tensor& tensor, std::string_view reason) const {
    throw InvalidArgument(fmt::format("{}: {} {} with the strides {} {}", call_, name_of(tensor.type),
                                      describe(tensor.shape), describe(tensor.strides), reason));
  }

  void check(std::size_t index) const {
    const Tensor& tensor = tensors_[index];
    const bool written = !by_edges() || index % edge_tensors >= receive_before;
    if (const Reach reach = reach_of(call_, tensor); written && overlaps_itself(tensor, reach))
      refuse(tensor, "has elements that share their memory");
    if (by_edges()) return check_edge(index);
    unsigned split = 0;
    for (const HaloAxis& axis : grid_.axes()) {
      const std::size_t along = axis_of(call_, tensor, axis.axis);
      if ((split >> along & 1) != 0) refuse(tensor, fmt::format("has its axis {} twice in the grid", along));
      split |= 1U << along;
      if (tensor.shape[along] < axis.before + axis.after) {
        refuse(tensor, fmt::format("has no room along axis {} for halos of {} and {}: pass the padded tensor",
                                   along, axis.before, axis.after));
      }
    }
  }

  void check_edge(std::size_t index) const {
    const Tensor& tensor = tensors_[index];
    const HaloAxis& axis = grid_.axes()[index / edge_tensors];
    if (axis.boundary == Boundary::reflect)
      refuse(tensor, "is an edge, which lacks what `reflect` needs: pass the padded tensor");
    const std::size_t member = index % edge_tensors;
    const Tensor& first = tensors_[index - member];
    Dimensions due = first.shape;
    due[axis_of(call_, first, axis.axis)] =
        member == send_after || member == receive_before ? axis.before : axis.after;
    if (tensor.shape != due || tensor.type != first.type) {
      constexpr std::array names{"send_before", "send_after", "receive_before", "receive_after"};
      refuse(tensor, fmt::format("is given as {} of axis {}, which should be {} {}", names.at(member),
                                 axis.axis, name_of(first.type), describe(due)));
    }
  }

  /// Narrows a region to the edge that fills a halo of `width`, within an interior that starts at `first`.
  void take_edge(Region& region, const HaloAxis& axis, Way way, std::int64_t first,
                 std::int64_t interior) const {
    const Tensor& tensor = tensors_[region.tensor];
    const std::size_t along = axis_of(call_, tensor, axis.axis);
    const bool before = is_before(way);
    const std::int64_t width = before == is_mirror(way) ? axis.before : axis.after;
    const bool reflects = is_mirror(way) && axis.boundary == Boundary::reflect;
    const std::int64_t needed = width == 0 ? 0 : reflects ? width + 1 : is_mirror(way) ? 1 : width;
    if (interior < needed && (is_mirror(way) || axis.ranks == 1)) {
      refuse(tensor, fmt::format("has an interior of {} along axis {}, and a halo of {} needs {} for `{}`",
                                 interior, along, width, needed, name_of(axis.boundary)));
    }
    if (interior < needed) region.narrow = static_cast<std::uint8_t>(along + 1);
    const std::int64_t last = first + interior - 1;
    if (reflects) return region.box.narrow(along, before ? first + width : last - 1, width, -1);
    if (is_mirror(way)) return region.box.narrow(along, before ? first : last, width, 0);
    region.box.narrow(along, before ? first : last + 1 - width, width);
  }

  Region in_padded(const Link& link, std::size_t index, bool halo) const {
    const Tensor& tensor = tensors_[index];
    Region region{index, Box(tensor), tensor.strides};
    for (std::size_t a = 0; a < grid_.axes().size(); ++a) {
      const HaloAxis& axis = grid_.axes()[a];
      const Way way = link.ways.at(a);
      const std::size_t along = axis_of(call_, tensor, axis.axis);
      const std::int64_t interior = tensor.shape[along] - axis.before - axis.after;
      if (way == Way::within) {
        region.box.narrow(along, axis.before, interior);
      } else if (halo) {
        region.box.narrow(along, is_before(way) ? 0 : axis.before + interior, width_of(axis, way));
      } else {
        take_edge(region, axis, way, axis.before, interior);
      }
      if (is_mirror(way) && axis.boundary == Boundary::replicate) region.replicated.push_back(along);
    }
    return region;
  }

  Region in_edges(const Link& link, bool halo) const {
    const auto moves = [](Way way) { return way != Way::within; };
    if (std::ranges::count_if(link.ways, moves) > 1) return {0, Box({.shape = {0}, .strides = {1}}), {1}};
    const auto a = static_cast<std::size_t>(std::ranges::find_if(link.ways, moves) - link.ways.begin());
    const Way way = link.ways.at(a);
    const auto member = [&](std::size_t before, std::size_t after) {
      return a * edge_tensors + (is_before(way) ? before : after);
    };
    const std::size_t index = halo ? member(receive_before, receive_after) : member(send_before, send_after);
    // What is received may have another layout than what is sent, so both travel in that of the latter.
    const std::size_t model = halo || is_mirror(way) ? member(send_after, send_before) : index;
    Region region{index, Box(tensors_[index]), tensors_[model].strides};
    const HaloAxis& axis = grid_.axes()[a];
    if (!halo && is_mirror(way)) take_edge(region, axis, way, 0, is_before(way) ? axis.after : axis.before);
    return region;
  }

  Region region_of(const Link& link, std::size_t operand, bool halo) const {
    return by_edges() ? in_edges(link, halo) : in_padded(link, operand, halo);
  }

  Label label_of(const Region& region, const Order& order, std::size_t operand) const {
    const Tensor& tensor = tensors_[region.tensor];
    Label label{.type = tensor.type,
                .operation = operation_,
                .axes = static_cast<std::uint8_t>(tensor.shape.size()),
                .operand = static_cast<std::uint8_t>(operand),
                .operands = static_cast<std::uint8_t>(operands())};
    for (std::size_t i = 0; i < order.size(); ++i)
      label.order |= static_cast<std::uint32_t>(order[i] + 1) << 4 * i;
    label.signature = scramble(label.words()[1]);
    for (const std::int64_t extent : region.box.shape)
      label.signature = scramble(label.signature + static_cast<std::uint64_t>(extent));
    std::ranges::copy(tensor.shape, label.shape.begin());
    return label;
  }

  Side side(const Link& link, std::size_t operand, bool halo) const {
    const Region region = region_of(link, operand, halo);
    const std::size_t element = size_of(tensors_[region.tensor].type);
    Order order = order_of(region.box.shape, region.layout);
    Side side{.link = link, .tensor = region.tensor, .bytes = region.box.count() * element};
    side.label = label_of(region, order, operand);
    if (operation_ == Operation::adjoint && link.peer >= 0 && side.bytes != 0) {
      for (const std::size_t axis : region.replicated) {
        std::erase(order, axis);
        side.bytes /= static_cast<std::size_t>(region.box.shape[axis]);
        if (halo) order.push_back(axis);
        side.layers *= static_cast<std::size_t>(region.box.shape[axis]);
      }
    }
    side.face = face_of(region.box, order, element);
    while (side.bytes % side.face.alignment != 0) side.face.alignment /= 2;

    // The neighbour's shape is unknown here. So both ends are made to find a mismatch, which shows it.
    if (link.peer >= 0) side.label.narrow = region_of(link, operand, false).narrow;
    if (side.label.narrow != 0) {
      side.bytes = 0;
      side.label.signature = halo ? 1 : 2;
    }
    return side;
  }

  void add_stage(const Link* with_halo, const Link* with_edge, std::size_t operand) {
    Step step;
    const bool local = (with_halo != nullptr ? with_halo : with_edge)->peer == grid_.rank();
    if (local) step.kind = Step::Kind::local;
    if (with_halo != nullptr) step.in = side(*with_halo, operand, true);
    if (with_edge != nullptr) step.out = side(*with_edge, operand, false);
    if (operation_ == Operation::adjoint) {
      std::swap(step.in, step.out);
      if (step.in && step.in->bytes != 0) step.follows_all = note_sum(*step.in);
    }
    add(step);
  }

  void add(const Step& step) {
    if (step.kind == Step::Kind::remote || (step.in && step.in->bytes != 0)) steps_.push_back(step);
  }

  /// Whether the edge may share elements with one that is being added to. If so, it starts the list anew.
  bool note_sum(const Side& edge) {
    const Tensor& tensor = tensors_[edge.tensor];
    const auto overlaps = [&](const std::pair<std::size_t, Link::Ways>& other) {
      bool apart = other.first != edge.tensor;
      for (std::size_t a = 0; a < grid_.axes().size(); ++a) {
        const HaloAxis& axis = grid_.axes()[a];
        const Way own = edge.link.ways.at(a);
        const Way others = other.second.at(a);
        const std::int64_t interior =
            tensor.shape[axis_of(call_, tensor, axis.axis)] - axis.before - axis.after;
        apart |= own != Way::within && others != Way::within && is_before(own) != is_before(others) &&
                 interior >= 2 * (std::max(axis.before, axis.after) + 1);
      }
      return !apart;
    };
    const bool any = std::ranges::any_of(summing_, overlaps);
    if (any) summing_.clear();
    summing_.emplace_back(edge.tensor, edge.link.ways);
    return any;
  }

  const Grid& grid_;
  Operation operation_;
  std::string_view call_;
  std::span<const Tensor> tensors_;
  std::vector<Step> steps_;
  std::vector<std::pair<std::size_t, Link::Ways>> summing_;
};

}  // namespace

bool Schedule::serves(Operation other, std::span<const Tensor> tensors) const {
  return other == operation && std::ranges::equal(shapes, tensors, [](const Tensor& a, const Tensor& b) {
           return a.type == b.type && a.shape == b.shape && a.strides == b.strides;
         });
}

Schedule make_schedule(const Grid& grid, Operation operation, std::span<const Tensor> tensors) {
  Schedule schedule{operation, Scheduler(grid, operation, tensors).steps(), {tensors.begin(), tensors.end()}};
  for (const Tensor& tensor : tensors) schedule.reaches.push_back(reach_of(name_of_call(operation), tensor));
  return schedule;
}

}  // namespace peerloom::plan::halo
