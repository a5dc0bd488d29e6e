// `bench gemm` and `tune gemm`, which have one device and no ranks.

#include <fmt/core.h>

#include <algorithm>

#include "base/settings.hpp"
#include "bench_json.hpp"
#include "ops/tuning/file.hpp"
#include "ranks.hpp"

namespace peerloom::cli {
namespace {

struct GemmArguments {
  ProductArguments products;
  std::optional<std::string> backend, output;
  bool json = false;

  Device device() const {
    return Device(backend ? parse<Backend>("--backend", *backend) : resolve({}).backend);
  }
};

std::shared_ptr<GemmArguments> add_gemm_options(const Command& command) {
  auto typed = std::make_shared<GemmArguments>();
  command.add("--backend", "NAME", typed->backend, "cpu, cuda or sycl [PEERLOOM_BACKEND, or cpu]");
  add_product_options(command, typed->products);
  return typed;
}

std::string heading(const Products& products, const Device& device) {
  return fmt::format("# gemm, {}, on {} ({})\n", name_of(products.plan.type), name_of(device.backend()),
                     device.name());
}

int bench(const GemmArguments& typed) {
  const Products products = interpret("gemm", typed.products, 0);
  const Device device = typed.device();
  constexpr const char* columns = "{:>8} {:>8} {:>8} {:>12} {:>10} {:>7}\n";
  std::vector<tune::GemmRow> rows;
  for (const tune::GemmShape& shape : products.shapes) {
    const auto [time_us, wrong] =
        rows.emplace_back(tune::measure_gemm(device.backend(), products.plan, shape));
    if (typed.json) continue;
    if (rows.size() == 1)
      print_now(heading(products, device) +
                fmt::format(columns, "#      M", "N", "K", "time (us)", "GFLOP/s", "wrong"));
    print_now(fmt::format(columns, shape.m, shape.n, shape.k, fmt::format("{:.2f}", time_us),
                          fmt::format("{:.1f}", shape.gflops(time_us)), wrong));
  }
  if (typed.json) print_now(format_json(products, device.backend(), device.name(), rows));
  return std::ranges::count(rows, 0, &tune::GemmRow::wrong) == std::ssize(rows) ? exit_success : exit_failure;
}

void search(const GemmArguments& typed) {
  const Products products = interpret("gemm", typed.products, 1);
  if (!typed.output) throw InvalidArgument("-o is missing; give the tuning file to write or add to");
  const Device device = typed.device();
  if (device.backend() == Backend::cpu)
    throw InvalidArgument(
        "the cpu backend leaves matrix products to the BLAS, and has no tiles: use cuda or sycl");
  ops::TuningFile::merge_into(*typed.output, {});
  constexpr const char* columns = "{:>8} {:>8} {:>8} {:>9} {:>12} {:>9} {:>12}\n";
  const auto name = [](const Tile& tile) { return fmt::format("{}x{}", tile.rows, tile.columns); };
  for (const tune::GemmShape& shape : products.shapes) {
    const auto [incumbent, winner, key] = tune::search_tiles(device.backend(), products.plan, shape);
    ops::TuningFile::merge_into(*typed.output, {}, std::array{ops::TunedTile{key, winner.tile}});
    if (&shape == products.shapes.data())
      print_now(heading(products, device) +
                fmt::format(columns, "#      M", "N", "K", "default", "time (us)", "tuned", "time (us)"));
    print_now(fmt::format(columns, shape.m, shape.n, shape.k, name(incumbent.tile),
                          fmt::format("{:.2f}", incumbent.time_us), name(winner.tile),
                          fmt::format("{:.2f}", winner.time_us)));
  }
  print_now(fmt::format("# saved to {}\n", *typed.output));
}

}  // namespace

void add_bench_gemm(CLI::App& parent, int& exit_code) {
  const Command command(parent, "gemm", "Time a matrix product on one device, and check its results");
  const auto typed = add_gemm_options(command);
  add_tile_option(command, typed->products);
  command.add_flag("--json", typed->json, "Print JSON instead of a table");
  command.finish("peerloom bench gemm --backend cuda -d bf16 --shape 4096x4096x4096 16x8192x8192",
                 [typed, &exit_code] { exit_code = bench(*typed); });
}

void add_tune_gemm(CLI::App& parent) {
  const Command command(parent, "gemm", "Find the fastest tile for each shape of a matrix product");
  const auto typed = add_gemm_options(command);
  command.add("-o,--output", "FILE", typed->output, "The tuning file to write, or to add to");
  command.finish(
      "peerloom tune gemm --backend cuda -d bf16 --transposed --shape 512x10240x8192 -o tuning.json",
      [typed] { search(*typed); });
}

}  // namespace peerloom::cli
