#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/gemm/problem.hpp"
#include "peerloom/device/detail/fused_layout.hpp"
#include "peerloom/grid.hpp"

namespace peerloom::ops::gemm {

using detail::gemm::Fusion;
using detail::gemm::Route;

/// What a device offers to a product.
struct Chip {
  /// NVIDIA's, such as 90. Otherwise 0.
  int capability = 0;
  int compute_units = 1;
  /// A block's threads would take turns.
  bool lone_thread = false;
};

/// All that tells one kernel of a plan from another.
struct Variant {
  /// The general kernel's three cores, and Hopper's own.
  enum class Engine : std::uint8_t { lone_thread, plain, warps, hopper };

  Engine engine = Engine::plain;
  Tile tile{};
  /// How many blocks share a factor's tile.
  int cluster = 1;
  bool a_is_deep = true;
  bool b_is_deep = true;
  std::optional<Fusion> fusion{};
  int ranks = 1;

  bool operator==(const Variant&) const = default;
};

inline constexpr const char* kernel_name = "run_gemm";

Variant choose_variant(const Problem& problem, const GemmOptions& plan, const Chip& chip);
/// The tiles that make different kernels for a problem.
std::vector<Tile> tiles_for(const Problem& problem, const GemmOptions& plan, const Chip& chip);
Variant choose_fused_variant(Problem problem, Fusion fusion, const Route& route, const GemmOptions& plan,
                             const Chip& chip);

std::string source_of(const Variant& variant, const GemmOptions& plan);
/// A fused kernel takes all that `chip` offers, for its jobs.
Grid grid_of(const Variant& variant, const Problem& problem, const Chip& chip);

}  // namespace peerloom::ops::gemm
