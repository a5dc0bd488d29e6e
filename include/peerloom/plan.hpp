#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "peerloom/chunk.hpp"
#include "peerloom/export.hpp"
#include "peerloom/report.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

namespace detail {
struct PlanState;
}

struct BuiltInOptions {
  /// Of a collective that has one.
  int root = 0;
  /// Ranks fill the hosts in turn. By default all are on one.
  std::optional<int> ranks_per_host{};
};

/// What runs: each rank's steps, with all their synchronisation. It holds no message size, element type or
/// reduction, and needs no device. `Program::lower` makes one, and `Group::add_algorithm` takes one.
///
/// A plan never changes, and its copies share it.
class PEERLOOM_API Plan {
 public:
  /// The plan of an algorithm that `peerloom info` lists.
  static Plan built_in(Collective collective, std::string_view algorithm, int ranks,
                       const BuiltInOptions& options = {});
  /// Reads Peerloom's format or MSCCL++'s. Throws an `InvalidArgument` that names the place if the text is
  /// neither. A plan that is read may still be unsound.
  static Plan from_file(const std::string& path);
  static Plan from_json(std::string_view json);

  // Moving copies, so that no plan is ever empty.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;
  ~Plan() = default;

  const std::string& name() const noexcept;
  /// None for a custom collective.
  std::optional<Collective> collective() const noexcept;
  int ranks() const noexcept;
  int root() const noexcept;
  int workers() const noexcept;
  Modes modes() const noexcept;

  /// Proves that the plan ends and gives its collective's result, in every interleaving and for any count,
  /// or says why it does not.
  [[nodiscard]] Report verify() const;

  [[nodiscard]] Plan renamed(std::string name) const;
  /// The same steps on at most `workers` workers a rank. Throws an `InvalidArgument` unless the plan is
  /// sound.
  [[nodiscard]] Plan fold(int workers) const;

  /// Each rank's steps, one a line, and then the findings or the costs.
  std::string listing() const;
  /// A timeline with a lane for each worker, an arrow for each transfer, and findings in red.
  std::string svg() const;
  /// Peerloom's format. These two refuse an MSCCL++ plan with a fault that this format would hide.
  std::string to_json() const;
  void save(const std::string& path) const;

 private:
  friend struct detail::PlanState;
  explicit Plan(std::shared_ptr<const detail::PlanState> state);

  std::shared_ptr<const detail::PlanState> state_;
};

}  // namespace peerloom
