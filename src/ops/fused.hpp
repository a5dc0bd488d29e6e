#pragma once

#include <array>
#include <list>
#include <set>

#include "group/heap.hpp"
#include "ops/gemm/multiplier.hpp"

namespace peerloom::ops {

class Engine;

/// Products and norms with their collectives. A call starts with a barrier that compares the ranks' shapes.
/// A product then goes through a *workspace* of symmetric memory, some rows at a time.
class Fused {
 public:
  explicit Fused(Engine& engine) : engine_(engine) {}

  void all_gather_matmul(const Product& product, const FusedOptions& options,
                         const std::optional<Tensor>& gathered);
  /// For `reduce_scatter` and `all_reduce`.
  void matmul_reduce(Collective collective, const Product& product, const FusedOptions& options);
  void all_reduce_rms_norm(const RmsNorm& norm, std::optional<Stream> stream);

 private:
  class Pass;

  gemm::Multiplier& multiplier(const GemmOptions& plan);
  /// Makes the call that `steps(pass)` spells out for rows of `width` in `parts` blocks.
  template <class Steps>
  void run(const group::Call& call, std::int64_t parts, std::optional<Stream> stream, const Steps& steps);
  /// Runs `enqueue(stream)`. Without a stream, it returns when that is done.
  template <class Enqueue>
  void complete(std::optional<Stream> stream, const Enqueue& enqueue);

  Engine& engine_;
  std::shared_ptr<const group::Region> workspace_;
  std::list<gemm::Multiplier> multipliers_;
  /// The calls whose kernels the ranks have loaded together.
  std::set<group::Call::Words> warm_;
  /// By type.
  std::array<backend::Kernel, 4> norms_{};
};

}  // namespace peerloom::ops
