#pragma once

#include <array>
#include <string>

#include "execute/device/station.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom::ops::fused {

inline constexpr const char* norm_kernel_name = "run_norm";
std::string norm_source(DataType type);
std::string reducing_norm_source(DataType type, int ranks, bool packets);

/// A group's kernels for `all_reduce_rms_norm`. The arguments have been checked.
class NormKernels {
 public:
  explicit NormKernels(execute::Station& station) : station_(station) {}

  /// Whether one kernel can do it all. The answer is the same on all ranks.
  bool can_reduce(const RmsNorm& norm) const;
  /// Collective.
  void reduce_and_normalise(const RmsNorm& norm, const group::Call& call, std::optional<Stream> stream);

  /// Collective. It comes before `normalise`, and before the all-reduce is enqueued.
  void load(const group::Call& call);
  /// As `normalise_on_host`.
  void normalise(const RmsNorm& norm, Stream stream);

 private:
  execute::Station& station_;
  /// By type. The first has one with flags and one with packets.
  std::array<std::array<backend::Kernel, 2>, 4> reducing_{};
  std::array<backend::Kernel, 4> plain_{};
};

}  // namespace peerloom::ops::fused
