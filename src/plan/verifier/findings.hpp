#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/verify.hpp"

namespace peerloom::plan::verifier {

using Kind = Finding::Kind;

/// A step, by its position in its rank's list.
struct StepId {
  int rank = 0;
  int index = 0;
};

/// Collects findings, and drops those past what anyone would read.
class Findings {
 public:
  Findings(const Plan& plan, std::vector<Finding>& list) : plan_(plan), list_(list) {}

  /// `steps` are those that the message names.
  void add(Kind kind, std::string message, const std::vector<StepId>& steps = {});
  /// The message is the step's name, followed by `predicate`, which may name one `other` step.
  void add(Kind kind, StepId id, std::string_view predicate, std::optional<StepId> other = {});
  bool empty() const { return list_.empty(); }
  /// Further findings would be dropped, so a check may as well stop.
  bool full() const { return list_.size() >= most; }

  /// "rank 1, worker 0, step 3 (wait)".
  std::string name(StepId id) const;

 private:
  static constexpr std::size_t most = 16;

  const Plan& plan_;
  std::vector<Finding>& list_;
};

}  // namespace peerloom::plan::verifier
