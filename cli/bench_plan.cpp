#include "bench_plan.hpp"

#include <fmt/core.h>

#include <memory>
#include <system_error>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/collective.hpp"
#include "plan/show/text.hpp"

namespace peerloom::cli {
namespace {

std::shared_ptr<const tune::SoundPlan> load_sound_plan(const std::string& file) {
  auto sound = std::make_shared<tune::SoundPlan>();
  sound->loaded = plan::load_plan(file);
  plan::Plan& plan = sound->loaded.plan;
  // A call needs a name to ask for it by.
  if (same_name(plan.name, "")) plan.name = "unnamed";
  if (plan.ranks() > max_ranks) {
    throw InvalidArgument(
        fmt::format("bench runs up to {} ranks, but the plan has {}", max_ranks, plan.ranks()));
  }
  sound->report = plan::verify(sound->loaded);
  if (sound->report.sound()) return sound;
  throw Error(fmt::format("the plan is unsound, so it was not run:\n{}",
                          trim(plan::report_as_text(plan, sound->report, file))));
}

bool has_call_in_place(const tune::Workload& workload, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (workload.shape(rank, ranks).in_place_at) return true;
  }
  return false;
}

/// Finds once, before any rank starts, what each would.
void check_custom_call(const tune::Workload& workload, int ranks) {
  if (workload.reduces() && (workload.scaled || workload.op == Reduce::average)) {
    throw InvalidArgument("for a custom collective, -o takes sum, product, min or max");
  }
  if (workload.in_place && !has_call_in_place(workload, ranks)) {
    throw InvalidArgument(
        fmt::format("the collective {} cannot run with --in-place: it has no rule for that which two "
                    "overlapping buffers can follow",
                    quote(workload.collective_name())));
  }
  workload.data(tune::Data::moderate);
}

}  // namespace

void take_plan(const std::string& file, const BenchArguments& arguments, tune::Workload& workload) {
  workload.plan = load_sound_plan(file);
  const plan::Plan& plan = workload.plan->loaded.plan;
  if (arguments.collective && !same_name(*arguments.collective, workload.collective_name())) {
    throw InvalidArgument(fmt::format("the plan is for the collective {}, not {}; leave the collective out",
                                      quote(workload.collective_name()), quote(*arguments.collective)));
  }
  workload.collective = plan.collective;
  if (workload.has_root()) workload.root = plan.root;
  // By default the plan runs as it was written, so that no staging is timed with it.
  if (!arguments.buffers && plan::is_direct(plan)) workload.buffers = tune::Buffers::symmetric;
  if (!arguments.out_of_place && !plan::runs_out_of_place(plan))
    workload.in_place |= has_call_in_place(workload, plan.ranks());
  if (plan.custom) check_custom_call(workload, plan.ranks());
}

}  // namespace peerloom::cli
