#pragma once

#include <list>
#include <set>

#include "group/heap.hpp"
#include "ops/fused/norm_kernels.hpp"
#include "ops/fused/product.hpp"
#include "ops/gemm/multiplier.hpp"

namespace peerloom::ops {

class Engine;

/// Products and norms with their collectives. A product starts with a barrier that compares the ranks'
/// shapes, and then goes through a *workspace* of symmetric memory: in one kernel where it can, and else in
/// pieces.
class Fused {
 public:
  explicit Fused(Engine& engine);

  void all_gather_matmul(const Product& product, const FusedOptions& options,
                         const std::optional<Tensor>& gathered);
  /// For `reduce_scatter` and `all_reduce`.
  void matmul_reduce(Collective collective, const Product& product, const FusedOptions& options);
  void all_reduce_rms_norm(const RmsNorm& norm, std::optional<Stream> stream);

  /// Null on the CPU backend.
  fused::NormKernels* norm_kernels() { return norm_kernels_ ? &*norm_kernels_ : nullptr; }

 private:
  gemm::Multiplier& multiplier(const GemmOptions& plan);
  std::size_t room() const;
  void start(const group::Call& call);
  void run(const fused::Checked& checked, std::optional<Stream> stream);
  /// What follows the barrier. With no stream it only loads the kernels.
  void take_steps(const fused::Checked& checked, std::optional<Stream> stream);
  /// Runs `enqueue(stream)`. Without a stream, it returns when that is done.
  template <class Enqueue>
  void complete(std::optional<Stream> stream, const Enqueue& enqueue);

  Engine& engine_;
  std::shared_ptr<const group::Region> workspace_;
  /// Whether kernels can signal all peers by atomic additions.
  bool signals_ = false;
  bool threads_share_a_gpu_ = false;
  std::list<gemm::Multiplier> multipliers_;
  /// The calls whose kernels the ranks have loaded together.
  std::set<group::Call::Words> warm_;
  std::optional<fused::NormKernels> norm_kernels_;
};

}  // namespace peerloom::ops
