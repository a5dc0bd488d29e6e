#pragma once

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "backend/device.hpp"
#include "base/settings.hpp"
#include "ops/gemm/variant.hpp"
#include "ops/tuning/tile.hpp"

namespace peerloom::ops::gemm {

Chip chip_of(const backend::Accelerator& device);

/// A product whose rows pass between ranks.
struct FusedProblem {
  /// In an all-gather, `a` is the workspace's slots.
  Problem problem;
  Fusion fusion;
  /// The kernel settles the sizes of its jobs.
  Route route;
  /// This rank's share of the device.
  int compute_units;
};

/// A plan's kernels on a device, each loaded when it is first needed. Any thread may use it.
class Kernels {
 public:
  Kernels(backend::Accelerator& device, const Chip& chip, const GemmOptions& plan, Settings settings,
          std::vector<TunedTile> tuned = {})
      : device_(device), chip_(chip), plan_(plan), settings_(std::move(settings)), tuned_(std::move(tuned)) {}

  std::string source(const Problem& problem) const { return source_of(variant_for(problem), plan_); }
  void compile(const Problem& problem) { kernel(variant_for(problem)); }
  void compile(const FusedProblem& fused) { kernel(variant_for(fused)); }
  /// After a barrier of the group, on the same stream.
  void launch(const FusedProblem& fused, Stream stream);
  /// For a problem that is not empty.
  void run(const Problem& problem, std::optional<Stream> stream);
  /// Copies the operands that `is_on_host` picks to the device and back, and returns when all is done.
  void run_with_copies(Problem problem, Stream stream, const std::function<bool(const Matrix&)>& is_on_host);

 private:
  Variant variant_for(const Problem& problem) const;
  Variant variant_for(const FusedProblem& fused) const;
  Chip share_of(const FusedProblem& fused) const;
  backend::Kernel kernel(const Variant& variant);
  void launch(const Problem& problem, Stream stream);

  backend::Accelerator& device_;
  Chip chip_;
  GemmOptions plan_;
  Settings settings_;
  std::vector<TunedTile> tuned_;
  std::mutex mutex_;
  std::vector<std::pair<Variant, backend::Kernel>> loaded_;
};

}  // namespace peerloom::ops::gemm
