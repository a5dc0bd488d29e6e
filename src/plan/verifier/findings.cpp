#include "plan/verifier/findings.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

namespace peerloom::plan::verifier {

void Findings::add(Kind kind, std::string message) {
  constexpr std::size_t most = 16;
  if (list_.size() < most) list_.push_back({kind, std::move(message)});
}

void Findings::add(Kind kind, StepId id, std::string_view predicate) {
  add(kind, fmt::format("{} {}", name(id), predicate));
}

std::string Findings::name(StepId id) const {
  constexpr std::array kinds{"copy", "reduce", "signal", "wait"};
  const Step& step = plan_.steps[id.rank][id.index];
  const auto kind = static_cast<std::size_t>(step.kind);
  return fmt::format("rank {}, worker {}, step {} ({})", id.rank, step.worker, id.index,
                     kind < kinds.size() ? kinds[kind] : "invalid");
}

}  // namespace peerloom::plan::verifier
