#include "peerloom/fused.hpp"

#include "api/calls.hpp"
#include "ops/fused/fused.hpp"

namespace peerloom {

void all_gather_matmul(Group& group, const Product& product, const FusedOptions& options,
                       const std::optional<Tensor>& gathered) {
  make(group, [&](ops::Engine& engine) { engine.fused().all_gather_matmul(product, options, gathered); });
}

void matmul_reduce_scatter(Group& group, const Product& product, const FusedOptions& options) {
  make(group, [&](ops::Engine& engine) {
    engine.fused().matmul_reduce(Collective::reduce_scatter, product, options);
  });
}

void matmul_all_reduce(Group& group, const Product& product, const FusedOptions& options) {
  make(group,
       [&](ops::Engine& engine) { engine.fused().matmul_reduce(Collective::all_reduce, product, options); });
}

void all_reduce_rms_norm(Group& group, const RmsNorm& norm, std::optional<Stream> stream) {
  make(group, [&](ops::Engine& engine) { engine.fused().all_reduce_rms_norm(norm, stream); });
}

}  // namespace peerloom
