#include "plan/verify.hpp"

#include "plan/verifier/form.hpp"
#include "plan/verifier/races.hpp"
#include "plan/verifier/results.hpp"
#include "plan/verifier/run.hpp"
#include "plan/verifier/wiring.hpp"

namespace peerloom::plan {
namespace {

std::vector<int> count_chunks_sent(const Plan& plan) {
  std::vector<int> sent(plan.ranks());
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (const Step& step : plan.steps[rank]) {
      for (const Chunk& chunk : step.sources) sent[chunk.rank] += chunk.rank != rank ? 1 : 0;
      for (const Chunk& chunk : step.destinations) sent[rank] += chunk.rank != rank ? 1 : 0;
    }
  }
  return sent;
}

}  // namespace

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
  report.chunks_sent = count_chunks_sent(plan);
  return report;
}

}  // namespace peerloom::plan
