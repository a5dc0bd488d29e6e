#pragma once

#include <array>
#include <string_view>

#include "base/names.hpp"
#include "peerloom/report.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

using peerloom::Finding;
using peerloom::Report;
using Location = Finding::Place;
using Traffic = Report::Traffic;

/// Proves that a plan ends and gives its collective's result: in every interleaving, for any number of
/// rounds, in each of its modes, and however its workers are folded. Takes any plan, however broken.
Report verify(const Plan& plan);

}  // namespace peerloom::plan

template <>
struct peerloom::Names<peerloom::Finding::Kind> {
  static constexpr auto all = std::to_array<std::string_view>(
      {"malformed", "bounds", "deadlock", "unbalanced", "race", "wrong_result"});
};

template <>
struct peerloom::Names<peerloom::Modes> {
  static constexpr auto all = std::to_array<std::string_view>({"both", "in_place", "out_of_place"});
};
