#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/tensor.hpp"
#include "plan/halo/box.hpp"
#include "plan/halo/grid.hpp"
#include "plan/halo/label.hpp"

namespace peerloom::plan::halo {

/// One face that a step reads or writes.
struct Side {
  Link link;
  /// Which of the call's tensors.
  std::size_t tensor = 0;
  Face face{};
  std::size_t bytes = 0;
  /// The sender's face holds so many times `bytes`, which are summed in turn: in the adjoint, the copies of a
  /// replicated element.
  std::size_t layers = 1;
  Label label{};
};

/// What one operand does with the halos that lie in one direction, all over the grid. In the adjoint, `out`
/// is cleared once it is read, and `in` is added to.
struct Step {
  enum class Kind : std::uint8_t {
    /// Sends `out` and receives `in`. It may lack either, and sends even an empty face, for its label.
    remote,
    /// Moves `out` to `in`.
    local,
    /// Sets `in` to zero.
    clear,
  };

  Kind kind = Kind::remote;
  std::optional<Side> out{};
  std::optional<Side> in{};
  /// It may add to elements that a step since the last such one does, so it must come after all before it.
  bool follows_all = false;
};

/// One rank's part in a call, for any addresses. All ranks have their steps in one order, which is also that
/// of the adjoint's sums.
struct Schedule {
  Operation operation = Operation::exchange;
  std::vector<Step> steps;
  /// By tensor.
  std::vector<Tensor> shapes{};
  std::vector<Reach> reaches{};

  /// Whether it is the schedule of that call.
  bool serves(Operation other, std::span<const Tensor> tensors) const;
};

/// For `Operation::edges` the tensors are the members of one `Edges` after another's. Throws
/// `InvalidArgument` for what this rank can tell to be wrong by itself.
Schedule make_schedule(const Grid& grid, Operation operation, std::span<const Tensor> tensors);

}  // namespace peerloom::plan::halo
