#include "peerloom/autotune.hpp"

#include <fmt/core.h>

#include "api/internals.hpp"
#include "api/plan_state.hpp"
#include "peerloom/error.hpp"
#include "tune/tuner.hpp"

namespace peerloom {
namespace {

tune::Job job_for(const TuningOptions& options) {
  constexpr std::size_t most_bytes = std::size_t{1} << 50;
  if (options.min_bytes == 0 || options.min_bytes > options.max_bytes || options.max_bytes > most_bytes ||
      options.factor < 2) {
    throw InvalidArgument(fmt::format(
        "autotune needs 0 < min_bytes <= max_bytes <= 2^50 and a factor of 2 or more, not {} to {} by {}",
        options.min_bytes, options.max_bytes, options.factor));
  }
  tune::Job job{.collectives = options.collectives,
                .types = options.types,
                .sizes = {options.min_bytes},
                .in_place = options.in_place,
                .file = options.file};
  while (job.sizes.back() <= options.max_bytes / options.factor)
    job.sizes.push_back(job.sizes.back() * options.factor);
  for (const Plan& plan : options.plans) job.plans.push_back(loaded(plan));
  if (options.time_limit) job.seconds = options.time_limit->count();
  return job;
}

}  // namespace

TuningResult autotune(Group& group, const TuningOptions& options) {
  ops::Engine& engine = Internals::engine(group);
  tune::Job job;
  engine.member().agree({.kind = group::Call::Kind::meet},
                        group::attempt(engine.rank(), [&] { job = job_for(options); }));
  // What the caller has enqueued would be timed with the first candidates.
  engine.synchronize();
  tune::Outcome outcome = tune::run(engine, job, {.proceed = options.progress});
  TuningResult result{.dropped = std::move(outcome.dropped),
                      .complete = outcome.ending == tune::Ending::complete};
  for (const auto& [conditions, contests] : outcome.series) {
    for (const tune::Contest& contest : contests) {
      result.sizes.push_back({conditions.workload.collective, conditions.workload.type, contest.symmetric,
                              contest.bytes, contest.incumbent.time_us, contest.winner.time_us,
                              contest.winner.recipe.label()});
    }
  }
  return result;
}

}  // namespace peerloom
