#include "plan/verify.hpp"

#include <fmt/core.h>

#include "peerloom/error.hpp"
#include "plan/verifier/costs.hpp"
#include "plan/verifier/form.hpp"
#include "plan/verifier/races.hpp"
#include "plan/verifier/results.hpp"
#include "plan/verifier/run.hpp"
#include "plan/verifier/wiring.hpp"

namespace peerloom::plan {

Report verify(const Plan& plan) {
  using namespace verifier;
  Report report;
  Findings findings(plan, report.findings);

  check_form(plan, findings);
  if (!report.sound()) return report;
  const Wiring wiring(plan, findings);
  if (report.sound()) check_deadlock(wiring, findings);
  if (report.sound()) check_races(wiring, findings);
  // With no race, one interleaving speaks for all.
  if (report.sound()) check_results(wiring, findings, report);
  if (report.sound()) measure_costs(wiring, findings, report);
  return report;
}

void require_sound(const Report& report, std::string_view subject) {
  if (report.sound()) return;
  const Finding& first = report.findings.front();
  throw InvalidArgument(fmt::format("{} is unsound ({}): {}", subject, name_of(first.kind), first.message));
}

}  // namespace peerloom::plan
