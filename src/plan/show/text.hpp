#pragma once

#include <string>
#include <string_view>

#include "plan/plan.hpp"
#include "plan/verify.hpp"

/// Plans and reports as text. Each function takes any plan that a file can hold, however broken.
namespace peerloom::plan {

/// Valid UTF-8 with no control characters: anything else becomes U+FFFD.
std::string printable(std::string_view text);

/// "'ring': all_reduce on 4 ranks".
std::string title_of(const Plan& plan);

/// "copy input[1] -> scratch[0]@2", as the step's own rank sees it.
std::string describe(const Step& step, int rank);

/// Each rank's steps, one a line. Those that a finding names are marked.
std::string list_steps(const Plan& plan, const Report& report);

/// A line for each finding, which starts with `source`; or what was proved and what the plan costs.
std::string report_as_text(const Plan& plan, const Report& report, std::string_view source);
std::string report_as_json(const Plan& plan, const Report& report);

}  // namespace peerloom::plan
