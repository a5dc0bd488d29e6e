#include "ops/fused/route.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace peerloom::ops::fused {
namespace {

namespace counters = detail::gemm::counters;
using detail::u32;
using gemm::Fusion;

/// Tiles go down so many rows before they go across, so a longer round would complete no section sooner.
constexpr std::size_t longest_round = 2048;
/// Sending this much more costs about as long as a second hop.
constexpr std::size_t most_one_shot_bytes = 2 << 20;
/// Between rounds, a box of a bulk copy must not reach across parts.
constexpr std::size_t row_unit = detail::gemm::hopper::box;
/// Any row starts a line of the cache.
constexpr std::size_t line_bytes = 128;

Fusion fusion_of(Collective collective, std::size_t bytes, std::size_t ranks) {
  if (collective != Collective::all_reduce)
    return collective == Collective::all_gather ? Fusion::all_gather : Fusion::reduce_scatter;
  return ranks <= 2 || bytes <= most_one_shot_bytes / (ranks - 1) ? Fusion::all_reduce_one_shot
                                                                  : Fusion::all_reduce_two_shot;
}

/// `fit` rows of a part fill the workspace, and several rounds need two slots. 0 if they do not fit.
std::size_t part_rows_for(std::size_t own_rows, std::size_t parts, std::size_t fit) {
  const std::size_t wanted = std::max(longest_round / parts, row_unit);
  const std::size_t room = std::min(fit / 2, wanted);
  if (own_rows <= fit && (own_rows <= wanted || room < row_unit)) return own_rows;
  if (room < row_unit) return 0;
  const std::size_t unit = room >= 2 * row_unit ? 2 * row_unit : row_unit;
  return round_up(divide_up(own_rows, divide_up(own_rows, round_down(room, unit))), unit);
}

}  // namespace

std::optional<gemm::FusedProblem> plan_route(const Checked& checked, int ranks, std::size_t room) {
  const auto rows = static_cast<std::size_t>(checked.rows());
  const auto senders = static_cast<std::size_t>(ranks);
  const std::size_t bytes = static_cast<std::size_t>(checked.width()) * size_of(checked.plan.type);
  const std::size_t row_bytes = round_up(bytes, line_bytes);
  const std::size_t sections = divide_up(bytes, gemm::Route::section_bytes);
  // Kernels count bytes of the workspace, and the rows of all ranks, in 31 bits.
  room = std::min(room, std::size_t{1} << 30);
  if (rows == 0 || bytes == 0 || 2 * sections > counters::most_sections || rows * senders >> 30 != 0)
    return std::nullopt;

  const Fusion fusion = fusion_of(checked.call.collective, rows * bytes, senders);
  const bool two_shot = fusion == Fusion::all_reduce_two_shot;
  const std::size_t own_rows = two_shot ? divide_up(rows, senders) : rows;
  const std::size_t bytes_for_a_row = senders * (two_shot ? 2 : 1) * row_bytes;
  const std::size_t part_rows =
      part_rows_for(own_rows, fusion == Fusion::all_reduce_one_shot ? 1 : senders, room / bytes_for_a_row);
  if (part_rows == 0) return std::nullopt;

  const std::size_t rounds = divide_up(own_rows, part_rows);
  const std::size_t slot_bytes = part_rows * bytes_for_a_row;
  const std::size_t slots = std::min(
      {rounds, room / slot_bytes, std::size_t{counters::most_slots}, counters::most_sections / sections});
  gemm::FusedProblem fused{checked.problem, fusion, {}, 1};
  gemm::Route& route = fused.route;
  route.rows = static_cast<u32>(rows);
  route.width = static_cast<u32>(checked.width());
  route.part_rows = static_cast<u32>(part_rows);
  route.rounds = static_cast<u32>(rounds);
  route.slots = static_cast<u32>(slots);
  route.sections = static_cast<u32>(sections);
  route.row_bytes = static_cast<u32>(row_bytes);
  route.slot_bytes = static_cast<u32>(slot_bytes);
  return fused;
}

void bind(gemm::FusedProblem& fused, const Checked& checked, const detail::Identity& self,
          const group::Region& workspace) {
  gemm::Route& route = fused.route;
  route.self = self;
  for (int peer = 0; peer < self.ranks; ++peer)
    route.workspaces[peer] = reinterpret_cast<char*>(workspace.peers[static_cast<std::size_t>(peer)]);
  if (fused.fusion != Fusion::all_gather) return;
  gemm::Problem& problem = fused.problem;
  const auto elements = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / size_of(checked.plan.type));
  };
  route.brought = problem.a;
  if (checked.gathered) route.gathered = gemm::matrix_of(*checked.gathered);
  problem.a = {route.workspaces[self.rank] + counters::bytes, elements(route.slot_bytes),
               elements(route.row_bytes), 1};
  problem.batches = route.slots;
  problem.rows = route.part_rows * static_cast<u32>(self.ranks);
}

}  // namespace peerloom::ops::fused
