#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/engine.hpp"
#include "ops/tuning/plans.hpp"
#include "tune/workload.hpp"

namespace peerloom::tune {

/// In the order in which they are searched: first those that need no new kernel.
enum class Dimension : std::uint8_t { replicas, piece, threads, protocol, workers };

/// Hears of a candidate that is left out for a fault of its own.
using Drop = std::function<void(const ops::Recipe& recipe, std::string_view reason)>;

/// The candidates for one workload on one group. All ranks work out the same, with no word between them.
class Space {
 public:
  /// Of `plans`, it takes those of the workload's collective. `blocks` are a rank's on a GPU, and 0 where one
  /// thread does all.
  Space(ops::Engine& engine, const Workload& workload, int blocks, std::span<const plan::LoadedPlan> plans,
        Drop drop);

  /// The built-in algorithms and the user's plans that may stand for a default, each as it was written.
  std::vector<ops::Recipe> algorithms(bool symmetric, std::uint16_t built_in);
  /// Whether a sound candidate may.
  bool may_replace(const ops::Recipe& recipe, bool symmetric, std::uint16_t built_in);
  /// A sound candidate with each other value of one dimension that makes a difference to it at this size.
  std::vector<ops::Recipe> neighbours(const ops::Recipe& recipe, Dimension dimension,
                                      std::size_t block_bytes);

 private:
  /// The user's plan for symmetric buffers, and for any.
  struct Own {
    ops::Recipe direct;
    ops::Recipe staged;
  };

  Own take(const plan::LoadedPlan& loaded);
  bool is_sound(const ops::Recipe& recipe);
  bool is_built_in_already(const ops::Recipe& recipe, std::span<const ops::Recipe> others);
  std::vector<int> pieces(const plan::Plan& plan, std::size_t chunk_bytes) const;
  std::vector<int> replicas(const plan::Plan& plan, std::size_t chunk_bytes) const;
  std::vector<int> workers(const ops::Recipe& recipe);

  ops::Engine& engine_;
  ops::TunedPlans& plans_;
  Workload workload_;
  Drop drop_;
  int blocks_;
  std::vector<ops::Recipe> built_in_;
  std::vector<Own> own_;
};

}  // namespace peerloom::tune

template <>
struct peerloom::Names<peerloom::tune::Dimension> {
  static constexpr auto all =
      std::to_array<std::string_view>({"replicas", "piece", "threads", "protocol", "workers"});
};
