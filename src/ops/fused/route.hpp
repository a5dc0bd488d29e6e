#pragma once

#include <optional>

#include "group/heap.hpp"
#include "ops/fused/product.hpp"
#include "ops/gemm/kernels.hpp"

namespace peerloom::ops::fused {

/// How one kernel passes a product's rows through `room` bytes of each rank. It follows from what the ranks
/// share, so all come to the same. There is none if nothing is passed, or if the rows are too long.
std::optional<gemm::FusedProblem> plan_route(const Checked& checked, int ranks, std::size_t room);

/// Gives it its places, in a workspace that has the counters and then that room.
void bind(gemm::FusedProblem& fused, const Checked& checked, const detail::Identity& self,
          const group::Region& workspace);

}  // namespace peerloom::ops::fused
