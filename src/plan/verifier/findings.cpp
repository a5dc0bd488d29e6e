#include "plan/verifier/findings.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

namespace peerloom::plan::verifier {

void Findings::add(Kind kind, std::string message, const std::vector<StepId>& steps) {
  if (full()) return;
  Finding& finding = list_.emplace_back(Finding{kind, std::move(message)});
  for (const auto& [rank, index] : steps)
    finding.places.push_back({rank, plan_.steps[rank][index].worker, index});
}

void Findings::add(Kind kind, StepId id, std::string_view predicate, std::optional<StepId> other) {
  add(kind, fmt::format("{} {}", name(id), predicate), other ? std::vector{id, *other} : std::vector{id});
}

std::string Findings::name(StepId id) const {
  constexpr std::array kinds{"copy", "reduce", "signal", "wait"};
  const Step& step = plan_.steps[id.rank][id.index];
  const auto kind = static_cast<std::size_t>(step.kind);
  return fmt::format("rank {}, worker {}, step {} ({})", id.rank, step.worker, id.index,
                     kind < kinds.size() ? kinds[kind] : "invalid");
}

}  // namespace peerloom::plan::verifier
