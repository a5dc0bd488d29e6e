#pragma once

#include "ops/gemm/kernels.hpp"

namespace peerloom::ops::gemm {

/// The body of `Gemm`.
class Multiplier {
 public:
  /// It follows those of `tuned` that are for its device and plan.
  Multiplier(backend::Device& device, const GemmOptions& plan, const Settings& settings,
             std::vector<TunedTile> tuned = {});

  const GemmOptions& plan() const { return plan_; }
  /// Null on the CPU backend.
  Kernels* kernels() { return kernels_ ? &*kernels_ : nullptr; }
  void run(const Product& product, std::optional<Stream> stream);
  void compile(const std::optional<Product>& example);
  std::string source(const std::optional<Product>& example) const;

 private:
  Problem problem_like(const std::optional<Product>& example) const;

  GemmOptions plan_;
  std::optional<Kernels> kernels_;
};

}  // namespace peerloom::ops::gemm
