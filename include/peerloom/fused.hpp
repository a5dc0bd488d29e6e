#pragma once

// Products and norms of tensor-parallel layers, with their collectives. Each is a collective call of the
// group, on tensors of its device. Ranks that disagree on a type, an activation, or an extent that they share
// get a `Mismatch`.

#include <optional>

#include "peerloom/export.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom {

class Group;

/// `product.d` gets the product of all ranks' `a`, one below the other in rank order, and this rank's `b`.
/// Those rows also go to `gathered`, if it is given.
PEERLOOM_API void all_gather_matmul(Group& group, const Product& product, const FusedOptions& options = {},
                                    const std::optional<Tensor>& gathered = {});

// These two sum all ranks' `alpha * a b`, and then apply bias and activation. They take no `c`.

/// `product.d` gets this rank's equal share of the rows.
PEERLOOM_API void matmul_reduce_scatter(Group& group, const Product& product,
                                        const FusedOptions& options = {});
PEERLOOM_API void matmul_all_reduce(Group& group, const Product& product, const FusedOptions& options = {});

/// Adds the sum of all ranks' `input` to `residual`, and gives that, normalised, as `output`.
PEERLOOM_API void all_reduce_rms_norm(Group& group, const RmsNorm& norm, std::optional<Stream> stream = {});

}  // namespace peerloom
