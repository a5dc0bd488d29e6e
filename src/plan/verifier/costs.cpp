#include "plan/verifier/costs.hpp"

#include <algorithm>

#include "plan/collective.hpp"
#include "plan/hosts.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::verifier {
namespace {

void count_traffic(const Plan& plan, Report& report) {
  report.chunks_sent.assign(plan.ranks(), 0);
  const auto count = [&](int from, int to) {
    if (from == to) return;
    ++report.chunks_sent[from];
    ++report.between_ranks.chunks;
    if (host_of(plan, from) != host_of(plan, to)) ++report.between_hosts.chunks;
  };
  for_each_step(plan, [&](StepId id, const Step& step) {
    for (const Chunk& chunk : step.sources) count(chunk.rank, id.rank);
    for (const Chunk& chunk : step.destinations) count(id.rank, chunk.rank);
  });
  for (Traffic* traffic : {&report.between_ranks, &report.between_hosts}) {
    traffic->messages =
        static_cast<double>(traffic->chunks) / std::max(input_chunks(plan), output_chunks(plan));
  }
}

int longest_wait_chain(const Wiring& wiring, Findings& findings) {
  const Plan& plan = wiring.plan();
  std::vector<int> by_worker(plan.ranks() * plan.workers);
  StepMap<int> by_step(plan);
  run(wiring, 1, findings, [&](Event event) {
    const Step& step = wiring.step(event.id);
    int& chain = by_worker[event.id.rank * plan.workers + step.worker];
    if (step.distance == 0) {
      for (const StepId id : wiring.awaited(event.id)) chain = std::max(chain, by_step[id] + 1);
    }
    by_step[event.id] = chain;
  });
  return std::ranges::max(by_worker);
}

}  // namespace

void measure_costs(const Wiring& wiring, Findings& findings, Report& report) {
  count_traffic(wiring.plan(), report);
  report.longest_wait_chain = longest_wait_chain(wiring, findings);
}

}  // namespace peerloom::plan::verifier
