#pragma once

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "backend/device.hpp"
#include "base/settings.hpp"
#include "ops/gemm/variant.hpp"

namespace peerloom::ops::gemm {

Chip chip_of(const backend::Accelerator& device);

/// A plan's kernels on a device, each loaded when it is first needed. Any thread may use it.
class Kernels {
 public:
  Kernels(backend::Accelerator& device, const Chip& chip, const GemmOptions& plan, Settings settings)
      : device_(device), chip_(chip), plan_(plan), settings_(std::move(settings)) {}

  std::string source(const Problem& problem) const {
    return source_of(choose_variant(problem, plan_, chip_), plan_);
  }
  void compile(const Problem& problem) { kernel(choose_variant(problem, plan_, chip_)); }
  /// For a problem that is not empty.
  void run(const Problem& problem, std::optional<Stream> stream);
  /// Copies the operands that `is_on_host` picks to the device and back, and returns when all is done.
  void run_with_copies(Problem problem, Stream stream, const std::function<bool(const Matrix&)>& is_on_host);

 private:
  backend::Kernel kernel(const Variant& variant);
  void launch(const Problem& problem, Stream stream);

  backend::Accelerator& device_;
  Chip chip_;
  GemmOptions plan_;
  Settings settings_;
  std::mutex mutex_;
  std::vector<std::pair<Variant, backend::Kernel>> loaded_;
};

}  // namespace peerloom::ops::gemm
