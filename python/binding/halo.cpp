#include "peerloom/halo.hpp"

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "group.hpp"
#include "plan/halo/grid.hpp"

namespace peerloom::python {
namespace {

bool is_list(nb::handle value) { return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value); }

/// One value for each axis of the grid, from a list of them or from one for all.
std::vector<nb::object> per_axis(const char* name, nb::handle value, std::size_t axes) {
  if (!is_list(value)) return {axes, nb::borrow(value)};
  if (nb::len(value) != axes)
    refuse("Halo", fmt::format("the grid has {} axes, but `{}` has {} entries", axes, name, nb::len(value)));
  return nb::cast<std::vector<nb::object>>(value);
}

template <class T>
T entry_of(const char* name, nb::handle value) {
  T result{};
  if (!nb::try_cast(value, result))
    refuse("Halo", fmt::format("`{}` cannot hold {}", name, nb::repr(value).c_str()));
  return result;
}

std::vector<HaloAxis> grid_of(nb::handle grid, nb::handle axes, nb::handle width, nb::handle boundary) {
  std::vector<HaloAxis> result(is_list(grid) ? nb::len(grid) : 1);
  const std::size_t count = result.size();
  const auto ranks = per_axis("grid", grid, count);
  const auto tensor_axes = per_axis("axes", axes, count);
  const auto widths = per_axis("width", width, count);
  const auto boundaries = per_axis("boundary", boundary, count);
  for (std::size_t i = 0; i < count; ++i) {
    HaloAxis& axis = result[i];
    axis.ranks = entry_of<int>("grid", ranks[i]);
    axis.axis = axes.is_none() ? static_cast<int>(i) - static_cast<int>(count)
                               : entry_of<int>("axes", tensor_axes[i]);
    if (is_list(widths[i])) {
      std::tie(axis.before, axis.after) = entry_of<std::pair<std::int64_t, std::int64_t>>("width", widths[i]);
    } else {
      axis.before = axis.after = entry_of<std::int64_t>("width", widths[i]);
    }
    axis.boundary = parse<Boundary>("boundary", entry_of<std::string>("boundary", boundaries[i]));
  }
  return result;
}

class HeldHalo {
 public:
  HeldHalo(HeldGroup& group, std::vector<HaloAxis> grid, const HaloOptions& options)
      : group_(group),
        owner_(nb::find(group)),
        grid_(std::move(grid)),
        halo_(group.wait([&](Group& own) { return Halo(own, grid_, options); })) {}

  const Halo& halo() const { return halo_; }

  template <class Field>
  auto each_axis(const Field& field) const {
    using Value = decltype(field(grid_[0]));
    std::vector<Value> values;
    values.reserve(grid_.size());
    for (const HaloAxis& axis : grid_) values.push_back(field(axis));
    return tuple_of<Value>(values);
  }

  template <class Operand>
  using Call = void (Halo::*)(std::span<const Operand>, std::optional<Stream>);

  void on_padded(std::string_view name, Call<Tensor> call, nb::handle padded, nb::handle stream,
                 Arithmetic arithmetic = Arithmetic::none) {
    Operands operands(name, group_.device(), stream);
    if (!is_list(padded)) {
      const Tensor tensor = operands.tensor("the array", padded, Access::write, arithmetic, grid_);
      return run(operands, call, std::span(&tensor, 1));
    }
    const nb::tuple arrays(padded);
    std::vector<Tensor> tensors;
    for (const nb::handle array : arrays)
      tensors.push_back(operands.tensor("an array", array, Access::write, arithmetic, grid_));
    run<Tensor>(operands, call, tensors);
  }

  void on_edges(std::string_view name, Call<Edges> call, const std::vector<std::vector<nb::object>>& given,
                nb::handle stream) {
    Operands operands(name, group_.device(), stream);
    std::vector<Edges> edges;
    for (const std::vector<nb::object>& four : given) {
      if (four.size() != 4)
        refuse(name, "an axis has four arrays: send_before, send_after, receive_before and receive_after");
      const auto edge = [&](std::size_t index, const char* role, Access access) {
        return operands.tensor(role, four[index], access, Arithmetic::none, grid_);
      };
      edges.push_back({edge(0, "send_before", Access::read), edge(1, "send_after", Access::read),
                       edge(2, "receive_before", Access::write), edge(3, "receive_after", Access::write)});
    }
    run<Edges>(operands, call, edges);
  }

  /// Keeps the arrays of a `start` until its `finish`, which takes the same stream unless it is given one.
  void note_start(std::vector<nb::object> arrays, nb::handle stream) {
    started_ = std::move(arrays);
    started_on_ = nb::borrow(stream);
  }

  void finish(nb::handle stream) {
    const std::vector<nb::object> arrays = started_;
    Operands operands("finish", group_.device(), stream.is_none() ? started_on_ : stream);
    for (const nb::object& array : arrays) operands.borrow("an array", array, Access::read);
    group_.run(operands, [&](Group&, std::optional<Stream> chosen) { halo_.finish(chosen); });
    note_start({}, nb::none());
  }

 private:
  template <class Operand>
  void run(Operands& operands, Call<Operand> call, std::span<const Operand> list) {
    group_.run(operands, [&](Group&, std::optional<Stream> chosen) { (halo_.*call)(list, chosen); });
  }

  HeldGroup& group_;
  nb::object owner_;
  std::vector<HaloAxis> grid_;
  Halo halo_;
  std::vector<nb::object> started_;
  nb::object started_on_ = nb::none();
};

using EdgeLists = std::vector<std::vector<nb::object>>;

void start(HeldHalo& self, nb::handle padded, nb::handle stream) {
  self.on_padded("start", &Halo::start, padded, stream);
  self.note_start(
      is_list(padded) ? nb::cast<std::vector<nb::object>>(padded) : std::vector{nb::borrow(padded)}, stream);
}

void start_edges(HeldHalo& self, const EdgeLists& edges, nb::handle stream) {
  self.on_edges("start_edges", &Halo::start_edges, edges, stream);
  std::vector<nb::object> arrays;
  for (const std::vector<nb::object>& four : edges) arrays.insert(arrays.end(), four.begin(), four.end());
  self.note_start(std::move(arrays), stream);
}

}  // namespace

void bind_halos(nb::module_& module) {
  nb::class_<HeldHalo>(
      module, "Halo",
      "Fills the padding of arrays that are split over a grid of ranks with their neighbours' edges.")
      .def(
          "__init__",
          [](HeldHalo* self, HeldGroup& group, nb::handle grid, nb::handle axes, nb::handle width,
             nb::handle boundary, bool corners, std::optional<int> max_blocks) {
            const nb::object ranks = grid.is_none() ? nb::cast(group.group().size()) : nb::borrow(grid);
            new (self) HeldHalo(group, grid_of(ranks, axes, width, boundary), {corners, max_blocks});
          },
          "group"_a, "grid"_a = nb::none(), "axes"_a = nb::none(), "width"_a = 1, "boundary"_a = "zero",
          nb::kw_only(), "corners"_a = true, "max_blocks"_a = nb::none(),
          "Collective. `grid` has the ranks along each of 1 to 3 axes, which they fill in row-major "
          "order.\n\n"
          "`axes` are the array's axes that are split, by default its last ones. `width` and `boundary` are "
          "one\n"
          "value, or one for each axis, where a width may be a pair (before, after). A boundary is 'zero',\n"
          "'periodic', 'reflect', 'replicate' or 'keep'.")
      .def_prop_ro(
          "position", [](const HeldHalo& self) { return tuple_of<int>(self.halo().position()); },
          "This rank's place along each axis of the grid.")
      .def_prop_ro(
          "axes",
          [](const HeldHalo& self) { return self.each_axis([](const HaloAxis& axis) { return axis.axis; }); })
      .def_prop_ro(
          "widths",
          [](const HeldHalo& self) {
            return self.each_axis([](const HaloAxis& axis) { return std::pair(axis.before, axis.after); });
          })
      .def(
          "exchange",
          [](HeldHalo& self, nb::handle padded, nb::handle stream) {
            self.on_padded("exchange", &Halo::exchange, padded, stream);
          },
          "padded"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Fills the halos of an array, or of a list of them, in place.")
      .def(
          "adjoint",
          [](HeldHalo& self, nb::handle padded, nb::handle stream) {
            self.on_padded("adjoint", &Halo::adjoint, padded, stream, Arithmetic::sums);
          },
          "padded"_a, nb::kw_only(), "stream"_a = nb::none(),
          "For gradients: adds each halo to the elements that it was filled from, and clears it.")
      .def(
          "exchange_edges",
          [](HeldHalo& self, const EdgeLists& edges, nb::handle stream) {
            self.on_edges("exchange_edges", &Halo::exchange_edges, edges, stream);
          },
          "edges"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Faces only, with (send_before, send_after, receive_before, receive_after) for each axis of the "
          "grid.")
      .def("start", start, "padded"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Begins an `exchange`. Until `finish`, leave the halos alone, and only read the edges.")
      .def("start_edges", start_edges, "edges"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Begins an `exchange_edges`.")
      .def("finish", &HeldHalo::finish, nb::kw_only(), "stream"_a = nb::none(), "Ends what was started.");
}

}  // namespace peerloom::python
