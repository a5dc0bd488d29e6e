#include "plan/across_hosts.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/chunks.hpp"
#include "plan/network/deliveries.hpp"
#include "plan/network/passes.hpp"
#include "plan/verifier/shape.hpp"

namespace peerloom::plan {
namespace {

[[noreturn]] void refuse(const Plan& plan, const std::string& cause) {
  throw InvalidArgument(fmt::format("plan {} cannot run across hosts: {}", quote(plan.name), cause));
}

void check_sizes(const Plan& plan) {
  std::vector<Finding> faults;
  verifier::Findings findings(plan, faults);
  verifier::check_shape(plan, findings);
  if (!faults.empty()) refuse(plan, faults.front().message);
}

void check_only_scratch_crosses(const Plan& plan) {
  verifier::for_each_step(plan, [&](verifier::StepId id, const Step& step) {
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (!is_callers(chunk.buffer) || !are_apart(plan, id.rank, chunk.rank)) continue;
        refuse(plan, fmt::format("rank {} touches {}, on another host; pass the data through scratch",
                                 id.rank, describe(chunk)));
      }
    }
  });
}

}  // namespace

Plan across_hosts(Plan plan, const std::vector<int>& hosts) {
  plan.hosts = hosts;
  check_sizes(plan);
  check_only_scratch_crosses(plan);
  network::replace_far_packets(plan);
  network::split_far_moves(plan);
  network::announce_puts(plan);
  network::batch_puts(plan);
  check_sizes(plan);
  return plan;
}

// The verifier's proof takes a put to land when it is issued. A posted one lands later, and that changes
// nothing if it still lands before every access to its chunk that the proof orders after it:
//
//  - The reads of its value. Each follows, on its worker and in its round, the wait for a signal that the
//  put's
//    worker sent to the chunk's owner after the put. Stages do not upset this: they shift the iteration in
//    which a step runs, and the steps of one round keep their order however many rounds there are.
//  - The next write, in this round or in the next that uses this copy of the scratch. With no race it follows
//    those reads, of which there is at least one, and all later accesses follow it. Were it a put too, it
//    would land later still.
//  - A later call. That uses the memory only once the owner has finished this call, and so its read.
std::vector<bool> posted_puts(const Plan& plan, int rank) {
  if (rank < 0 || rank >= plan.ranks()) {
    throw InvalidArgument(fmt::format("ranks are 0 to {}, not {}", plan.ranks() - 1, rank));
  }
  std::vector<bool> posted(plan.steps[rank].size());
  for (const network::Delivery& delivery : network::deliveries(plan)) {
    if (delivery.put.rank == rank) posted[delivery.put.index] = delivery.is_posted();
  }
  return posted;
}

}  // namespace peerloom::plan
