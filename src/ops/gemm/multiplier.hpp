#pragma once

#include "ops/gemm/kernels.hpp"

namespace peerloom::ops::gemm {

/// The body of `Gemm`.
class Multiplier {
 public:
  Multiplier(backend::Device& device, const GemmOptions& plan, const Settings& settings);

  const GemmOptions& plan() const { return plan_; }
  void run(const Product& product, std::optional<Stream> stream);
  void compile(const std::optional<Product>& example);
  std::string source(const std::optional<Product>& example) const;

 private:
  Problem problem_like(const std::optional<Product>& example) const;

  GemmOptions plan_;
  /// None on the CPU backend.
  std::optional<Kernels> kernels_;
};

}  // namespace peerloom::ops::gemm
