#include "ops/gemm/variant.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/activation.hpp"
#include "base/arithmetic.hpp"
#include "execute/device/sources.hpp"

namespace peerloom::ops::gemm {
namespace {

namespace hopper = detail::gemm::hopper;
using Engine = Variant::Engine;

/// Few, since each is a kernel to compile. Of two that cost the same, the first is taken.
constexpr auto hopper_tiles = std::to_array<Tile>({{128, 256}, {128, 192}, {128, 128}, {64, 128}, {64, 64}});
constexpr auto general_tiles = std::to_array<Tile>({{128, 128}, {64, 64}});

/// For 16-bit elements.
bool suits_bulk_copies(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  const Matrix lines = is_deep(matrix) ? matrix : transposed(matrix);
  const auto is_stride = [](std::int64_t stride) {
    return stride >= 0 && stride % 8 == 0 && stride >> 39 == 0;
  };
  return address_of(lines.data) % 16 == 0 && lines.column == 1 && is_stride(lines.row) &&
         is_stride(lines.batch) && lines.row >= (is_deep(matrix) ? columns : rows);
}

Engine engine_for(const Problem& problem, const GemmOptions& plan, const Chip& chip) {
  if (chip.lone_thread) return Engine::lone_thread;
  if (chip.capability < 80 || (plan.type == DataType::float32 && !plan.tf32)) return Engine::plain;
  // A bulk store writes whole groups of 16 bytes, even past the end of a row.
  const bool bulk = chip.capability == 90 && size_of(plan.type) == 2 && problem.depth != 0 &&
                    problem.columns != 0 && problem.columns % 8 == 0 && is_deep(problem.d) &&
                    suits_bulk_copies(problem.a, problem.rows, problem.depth) &&
                    suits_bulk_copies(problem.b, problem.columns, problem.depth) &&
                    suits_bulk_copies(problem.d, problem.rows, problem.columns);
  return bulk ? Engine::hopper : Engine::warps;
}

/// A cluster that reaches past the last row counts whole.
std::size_t tiles_of(const Variant& variant, const Problem& problem) {
  const auto cluster = static_cast<std::size_t>(variant.cluster);
  return problem.batches * divide_up(problem.rows, variant.tile.rows * cluster) * cluster *
         divide_up(problem.columns, variant.tile.columns);
}

/// In cycles, for 64 columns of the factors. A tile takes as long as its products or its loads, and its
/// barriers.
double cost_of(const Variant& variant, const Problem& problem, const Chip& chip) {
  const double rows = variant.tile.rows;
  const double columns = variant.tile.columns;
  const double loaded = std::min<double>(rows, problem.rows) + columns / variant.cluster;
  const double products = rows * columns /
                          (variant.engine == Engine::hopper  ? 32
                           : variant.engine == Engine::warps ? 16
                                                             : 2);
  return static_cast<double>(divide_up(tiles_of(variant, problem), chip.compute_units)) *
         (std::max(products, 3.2 * loaded) + 64);
}

constexpr const char* frame = R"({headers}
using namespace peerloom::detail;

struct Plan {{
  using Element = {type};
  static constexpr auto activation = gemm::Activation::{activation};
  static constexpr u32 rows = {rows}, columns = {columns}, cluster = {cluster};
  static constexpr bool a_is_deep = {a_is_deep}, b_is_deep = {b_is_deep};{fusion}
}};

{kernel}
)";

constexpr auto fusion_names = std::to_array<std::string_view>(
    {"all_gather", "reduce_scatter", "all_reduce_one_shot", "all_reduce_two_shot"});

int threads_of(const Variant& variant) {
  if (variant.engine != Engine::hopper)
    return variant.engine == Engine::lone_thread ? 1 : detail::gemm::general_threads;
  return static_cast<int>((1 + variant.tile.rows / hopper::box) * hopper::group_threads);
}

/// The headers that it needs, and its text.
std::pair<std::string, std::string> kernel_of(const Variant& variant) {
  const auto include = [](std::string_view name) {
    return fmt::format("#include \"peerloom/device/detail/{}.hpp\"\n", name);
  };
  const char* const fused = variant.fusion ? "Fused" : "";
  if (variant.engine == Engine::hopper) {
    return {
        include(variant.fusion ? "fused_hopper" : "gemm_hopper"),
        fmt::format(R"(extern "C" __global__ __launch_bounds__({0}, 1) __cluster_dims__(Plan::cluster, 1, 1)
void {1}(PEERLOOM_PARAMETER gemm::hopper::{2}Launch launch) {{
  gemm::hopper::{2}Block<Plan>(launch).run();
}})",
                    threads_of(variant), kernel_name, fused)};
  }
  const bool warps = variant.engine == Engine::warps;
  const char* const core = warps ? "gemm::WarpCore" : "gemm::PlainCore";
  return {
      include(variant.fusion ? "fused" : "gemm") + (warps ? include("gemm_warps") : ""),
      fmt::format(
          "PEERLOOM_KERNEL(gemm::general_threads)\nvoid {}(PEERLOOM_PARAMETER gemm::{}) {{\n  gemm::{};\n}}",
          kernel_name, variant.fusion ? "FusedLaunch launch" : "Problem problem",
          variant.fusion ? fmt::format("FusedBlock<Plan, {}>(launch).run()", core)
                         : fmt::format("run_general<Plan, {}>(problem)", core))};
}

}  // namespace

Variant choose_variant(const Problem& problem, const GemmOptions& plan, const Chip& chip) {
  const Engine engine = engine_for(problem, plan, chip);
  const auto with = [&](Tile tile) {
    // The general kernel has fewer threads' registers to keep sums in.
    if (engine != Engine::hopper) tile.columns = std::min(tile.columns, 128);
    const bool pairs = engine == Engine::hopper && tile.rows == 128 && problem.rows > 128;
    return Variant{engine, tile, pairs ? 2 : 1, is_deep(problem.a), is_deep(problem.b)};
  };
  // On a CPU a kernel takes seconds to compile, which no smaller tile would make up for.
  if (plan.tile || engine == Engine::lone_thread) return with(plan.tile.value_or(Tile{}));
  const std::span<const Tile> tiles =
      engine == Engine::hopper ? std::span<const Tile>(hopper_tiles) : general_tiles;
  return with(std::ranges::min(tiles, {}, [&](Tile tile) { return cost_of(with(tile), problem, chip); }));
}

std::vector<Tile> tiles_for(const Problem& problem, const GemmOptions& plan, const Chip& chip) {
  std::vector<Tile> tiles;
  for (const int rows : {64, 128}) {
    for (int columns = 64; columns <= (engine_for(problem, plan, chip) == Engine::hopper ? 256 : 128);
         columns += 64)
      tiles.push_back({rows, columns});
  }
  return tiles;
}

Variant choose_fused_variant(Problem problem, Fusion fusion, const Route& route, const GemmOptions& plan,
                             const Chip& chip) {
  problem.batches = route.rounds;
  problem.rows = route.part_rows * (fusion == Fusion::all_reduce_one_shot ? 1 : route.self.ranks);
  // The tiles of a sum go to the workspace, whatever the result is like.
  if (fusion != Fusion::all_gather)
    problem.d = {nullptr, 0, static_cast<std::int64_t>(round_up(route.width, 8)), 1};
  // Rows of `a` that follow each other in a round lie apart where a part ends.
  const bool seams = fusion == Fusion::reduce_scatter && route.rounds > 1 && route.part_rows % 128 != 0;
  // A bulk copy starts at a multiple of 16 bytes, and down a column a part may not.
  Chip usable = chip;
  if (!is_deep(problem.a) && route.rounds > 1 && route.rows % 8 != 0)
    usable.capability = std::min(chip.capability, 89);
  Variant variant = choose_variant(problem, plan, usable);
  if (seams && variant.engine != Engine::hopper) variant.tile.rows = 64;
  if (chip.compute_units < variant.cluster) variant.cluster = 1;
  variant.fusion = fusion;
  variant.ranks = route.self.ranks;
  return variant;
}

std::string source_of(const Variant& variant, const GemmOptions& plan) {
  using fmt::arg;
  const auto [headers, kernel] = kernel_of(variant);
  const std::string fusion =
      variant.fusion
          ? fmt::format(
                "\n  static constexpr auto fusion = gemm::Fusion::{};\n  static constexpr u32 ranks = {};",
                fusion_names.at(static_cast<std::size_t>(*variant.fusion)), variant.ranks)
          : "";
  return (variant.engine == Engine::lone_thread ? execute::lone_thread_preamble : "") +
         fmt::format(frame, arg("headers", headers), arg("type", name_of(plan.type)),
                     arg("activation", name_of(plan.activation)), arg("rows", variant.tile.rows),
                     arg("columns", variant.tile.columns), arg("cluster", variant.cluster),
                     arg("a_is_deep", variant.a_is_deep), arg("b_is_deep", variant.b_is_deep),
                     arg("fusion", fusion), arg("kernel", kernel));
}

Grid grid_of(const Variant& variant, const Problem& problem, const Chip& chip) {
  const bool on_hopper = variant.engine == Engine::hopper;
  const std::size_t resident = round_down(chip.compute_units, variant.cluster);
  const std::size_t tiles = tiles_of(variant, problem);
  const std::size_t blocks = variant.fusion ? resident : on_hopper ? std::min(tiles, resident) : tiles;
  return {static_cast<int>(blocks), threads_of(variant), on_hopper ? hopper::most_shared_bytes : 0};
}

}  // namespace peerloom::ops::gemm
