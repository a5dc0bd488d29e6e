#pragma once

#include <array>
#include <string_view>

#include "peerloom/report.hpp"
#include "plan/names.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

using peerloom::Finding;
using peerloom::Report;
using Location = Finding::Place;
using Traffic = Report::Traffic;

/// Proves that a plan ends and gives its collective's result: in every interleaving, for any number of
/// rounds, in each of its modes, and however its workers are folded. Takes any plan, however broken.
Report verify(const Plan& plan);

/// Unless the report is sound, throws an `InvalidArgument` with its first finding. `subject` starts the
/// message.
void require_sound(const Report& report, std::string_view subject = "the plan");

}  // namespace peerloom::plan

template <>
struct peerloom::Names<peerloom::Finding::Kind> {
  static constexpr auto all = std::to_array<std::string_view>(
      {"malformed", "bounds", "deadlock", "unbalanced", "race", "wrong_result"});
};
