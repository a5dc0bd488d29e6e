#include "bench_halo_options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/tensor.hpp"
#include "base/text.hpp"
#include "group/environment.hpp"
#include "peerloom/error.hpp"
#include "plan/halo/schedule.hpp"

namespace peerloom::cli {
namespace {

/// Tensors of [runs, rows, elements of a run], to be split along the rows.
std::vector<Dimensions> sweep(const HaloArguments& arguments, const BenchOptions& run, std::int64_t width) {
  if (arguments.axes || arguments.grid || arguments.layout)
    throw InvalidArgument("--axes, --grid and --layout need --shape");
  const std::size_t row_unit = size_of(run.workload.type) * static_cast<std::size_t>(width);
  std::vector<Dimensions> shapes;
  for (const std::size_t bytes : run.sizes()) {
    const std::size_t wanted =
        arguments.run_bytes ? std::min(parse_size("--run", *arguments.run_bytes), bytes) : bytes;
    const std::size_t elements = std::max<std::size_t>(wanted / row_unit, 1);
    shapes.push_back({static_cast<std::int64_t>(bytes / (elements * row_unit)), 6 * width,
                      static_cast<std::int64_t>(elements)});
  }
  return shapes;
}

std::vector<HaloAxis> grid_of(const HaloArguments& arguments, const Dimensions& shape, HaloAxis model) {
  const std::vector<std::int64_t> ranks =
      parse_numbers("--grid", arguments.grid.value_or(std::to_string(model.ranks)), 1, 3);
  std::vector<std::int64_t> axes;
  if (arguments.axes) axes = parse_numbers("--axes", *arguments.axes, 0, 3);
  // By default, the spatial axes of an image or a volume.
  const std::int64_t first = shape.size() >= 4 ? 2 : arguments.shape ? 0 : 1;
  for (std::int64_t i = 0; !arguments.axes && i < std::ssize(ranks); ++i) axes.push_back(first + i);
  if (axes.size() != ranks.size())
    throw InvalidArgument(
        fmt::format("--axes names {} axes, so --grid needs as many numbers of ranks", axes.size()));
  std::vector<HaloAxis> grid;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    model.axis = static_cast<int>(axes[i]);
    model.ranks = static_cast<int>(ranks[i]);
    grid.push_back(model);
  }
  return grid;
}

/// Finds once, before any rank starts, what each would.
void check(const HaloBench& bench, int ranks) {
  const plan::halo::Grid grid(bench.grid, bench.options.corners, 0, ranks);
  for (const Dimensions& shape : bench.shapes) {
    const Tensor interior{nullptr, bench.run.workload.type, shape, strides_of(shape, bench.layout)};
    for (const HaloAxis& axis : grid.axes()) {
      const std::int64_t least = axis.before + (axis.boundary == Boundary::reflect ? 1 : 0);
      if (shape[axis_of("--axes", interior, axis.axis)] < least) {
        throw InvalidArgument(
            fmt::format("a width of {} needs an interior of {} along axis {}, which {} lacks", axis.before,
                        least, axis.axis, describe(shape)));
      }
    }
  }
}

}  // namespace

HaloBench interpret(const HaloArguments& arguments) {
  const BenchArguments& typed = arguments.run;
  HaloBench bench{.run = {.min_bytes = 1 << 10, .max_bytes = 4 << 20, .factor = 4, .json = typed.json}};
  if (typed.type) bench.run.workload.type = parse_type(*typed.type);
  if (typed.buffers) bench.run.workload.buffers = parse<tune::Buffers>("--buffers", *typed.buffers);
  interpret_run(typed, bench.run);
  bench.options.corners = !arguments.faces_only;
  if (arguments.max_blocks)
    bench.options.max_blocks = parse_numbers("--max-blocks", *arguments.max_blocks, 1, 1)[0];
  if (arguments.layout) bench.layout = parse<Layout>("--layout", *arguments.layout);

  const int ranks = bench.run.ranks ? *bench.run.ranks : group::read_launch().size;
  const std::int64_t width = parse_numbers("--width", arguments.width.value_or("1"), 1, 1)[0];
  if (!arguments.shape) {
    bench.shapes = sweep(arguments, bench.run, width);
  } else if (typed.min_bytes || typed.max_bytes || typed.factor || arguments.run_bytes) {
    throw InvalidArgument("give either --shape, or -b, -e, -f and --run");
  } else {
    bench.shapes = {Dimensions(parse_numbers("--shape", *arguments.shape, 1, max_dimensions))};
  }
  const auto boundary = parse<Boundary>("--boundary", arguments.boundary.value_or("periodic"));
  bench.grid = grid_of(arguments, bench.shapes[0], {0, ranks, width, width, boundary});
  check(bench, ranks);
  return bench;
}

}  // namespace peerloom::cli
