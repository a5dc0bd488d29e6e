#include "tune/tuner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "kernel/digest.hpp"
#include "ops/tuning/agreement.hpp"
#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "tune/meter.hpp"
#include "tune/search.hpp"

namespace peerloom::tune {
namespace {

/// With time to spare for start-up, under one minute and three.
constexpr double seconds_on_the_cpu = 50;
constexpr double seconds_with_kernels = 160;

std::vector<Workload> workloads_of(const Job& job) {
  std::vector<Workload> workloads;
  for (const Collective collective : job.collectives) {
    for (const DataType type : job.types) {
      for (const Buffers buffers : job.buffers)
        workloads.push_back(
            {.collective = collective, .type = type, .buffers = buffers, .in_place = job.in_place});
    }
  }
  return workloads;
}

std::vector<std::size_t> sizes_of(const Job& job, const Workload& workload, int ranks) {
  std::vector<std::size_t> sizes;
  for (const std::size_t wanted : job.sizes) {
    const std::size_t bytes = round_down(wanted, workload.bytes_per_count(ranks));
    if (bytes > (sizes.empty() ? 0 : sizes.back())) sizes.push_back(bytes);
  }
  return sizes;
}

void expect_alike(ops::Engine& engine, const Job& job) {
  kernel::Digest digest = kernel::Digest::of(fmt::format("{} {}", job.seconds.value_or(0), job.in_place));
  const auto add = [&](const auto& values) {
    for (const auto value : values) digest.add(std::to_string(static_cast<std::size_t>(value)));
    digest.add("");
  };
  add(job.collectives);
  add(job.types);
  add(job.buffers);
  add(job.sizes);
  for (const plan::LoadedPlan& loaded : job.plans)
    digest.add(plan::to_json(loaded.plan)).add(std::to_string(loaded.findings.size()));
  const std::vector<kernel::Digest> all = gather(engine, digest);
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    throw InvalidArgument(fmt::format(
        "ranks 0 and {} were asked to tune different things: give all the same options and plans", rank));
  }
}

double total_weight(const Job& job, int ranks) {
  double weight = 0;
  for (const Workload& workload : workloads_of(job)) {
    for (const std::size_t bytes : sizes_of(job, workload, ranks)) weight += Pace::weight_of(bytes);
  }
  return weight;
}

double limit_of(const Job& job, Backend backend) {
  return job.seconds.value_or((backend == Backend::cpu ? seconds_on_the_cpu : seconds_with_kernels) *
                              static_cast<double>(job.types.size()));
}

class Tuner {
 public:
  Tuner(ops::Engine& engine, const Job& job, const Observer& observer)
      : engine_(engine),
        job_(job),
        observer_(observer),
        hardware_(ops::agree_on_hardware(engine.member(), engine.device(), engine.ranks_per_device())),
        pace_(engine, limit_of(job, hardware_.backend), total_weight(job, engine.size()), observer.proceed) {}

  Outcome run() {
    keep();  // Finds out now if the file is damaged, or cannot be written.
    try {
      for (const Workload& workload : workloads_of(job_)) {
        tune(workload);
        keep();
      }
    } catch (const Pace::Halt& halt) {
      outcome_.ending = halt.ending;
      keep();
      if (halt.failure) halt.failure.raise();
    }
    outcome_.seconds = pace_.seconds();
    return std::move(outcome_);
  }

 private:
  void tune(const Workload& workload) {
    const std::vector<std::size_t> sizes = sizes_of(job_, workload, engine_.size());
    Meter meter(engine_, workload, sizes.back());
    const auto default_at = [&](std::size_t bytes) {
      return engine_.collectives().default_for(meter.request(bytes));
    };
    Search search(
        engine_, workload, job_.plans, pace_, default_at,
        [&](std::size_t bytes, Numbered plan) { return meter.probe(bytes, plan); },
        [&](const ops::Recipe& recipe, std::string_view reason) { note_drop(recipe, reason); });
    const bool plain_too = std::ranges::count(job_.buffers, Buffers::plain) != 0;
    Series* series = nullptr;
    for (std::size_t position = 0; position < sizes.size(); ++position) {
      const std::size_t bytes = sizes[position];
      if (workload.buffers == Buffers::symmetric && plain_too && !default_at(bytes).symmetric) {
        pace_.finish(bytes);
        continue;
      }
      Contest contest = search.run(bytes, cell_of(sizes, position),
                                   series != nullptr ? std::span(series->contests) : std::span<Contest>());
      pace_.finish(bytes);
      record(workload, contest);
      if (series == nullptr) series = &outcome_.series.emplace_back(Series{meter.conditions()});
      series->contests.push_back(std::move(contest));
      if (observer_.on_contest) observer_.on_contest(*series, pace_.done());
    }
  }

  /// The whole cell goes to the default first, so that nothing stays of what an earlier run found there.
  void record(const Workload& workload, const Contest& contest) {
    const ops::TuningEntry::Key key{hardware_, workload.collective, workload.type, contest.symmetric};
    found_.push_back({key, contest.cell.least, contest.cell.most});
    if (contest.replaced) found_.push_back({key, contest.won.least, contest.won.most, contest.winner.recipe});
  }

  void keep() {
    engine_.member().agree({.kind = group::Call::Kind::meet}, group::attempt(engine_.rank(), [&] {
                             if (engine_.rank() == 0 && !job_.file.empty())
                               ops::TuningFile::merge_into(job_.file, found_);
                           }));
    engine_.add_tuning(found_);
    found_.clear();
  }

  void note_drop(const ops::Recipe& recipe, std::string_view reason) {
    const std::string line =
        fmt::format("dropped {} for {}: {}", recipe.label(), name_of(recipe.collective), reason);
    if (std::ranges::count(outcome_.dropped, line) != 0) return;
    outcome_.dropped.push_back(line);
    if (observer_.on_drop) observer_.on_drop(line);
  }

  ops::Engine& engine_;
  const Job& job_;
  const Observer& observer_;
  ops::Hardware hardware_;
  Pace pace_;
  Outcome outcome_;
  /// Since the last `keep`.
  std::vector<ops::TuningEntry> found_;
};

}  // namespace

void check(const Job& job, int ranks) {
  constexpr std::string_view tunable = "all_reduce, all_gather, reduce_scatter and all_to_all";
  if (job.collectives.empty())
    throw InvalidArgument(fmt::format("the collective is missing; tuning is for {}", tunable));
  for (const Collective collective : job.collectives) {
    if (!is_named(collective) || is_rooted(collective))
      throw InvalidArgument(fmt::format("tuning is for {}, not for {}", tunable, name_of(collective)));
  }
  if (job.types.empty() || !std::ranges::all_of(job.types, is_named<DataType>))
    throw InvalidArgument("tuning needs at least one type, and only known ones");
  if (job.seconds && !(*job.seconds > 0))
    throw InvalidArgument(fmt::format("the time for tuning must be positive, not {} s", *job.seconds));
  for (const Workload& workload : workloads_of(job)) {
    if (!sizes_of(job, workload, ranks).empty()) continue;
    throw InvalidArgument(fmt::format("no size reaches the {} bytes of the smallest {} of {}",
                                      workload.bytes_per_count(ranks), name_of(workload.collective),
                                      name_of(workload.type)));
  }
  for (const auto& [plan, findings] : job.plans) {
    if (plan.custom || std::ranges::count(job.collectives, plan.collective) == 0) {
      throw InvalidArgument(fmt::format("the plan {} is for {}, which is not being tuned", quote(plan.name),
                                        quote(plan::collective_name(plan))));
    }
    if (plan.ranks() != ranks)
      throw InvalidArgument(
          fmt::format("the plan {} is for {} ranks, not {}", quote(plan.name), plan.ranks(), ranks));
  }
}

Outcome run(ops::Engine& engine, const Job& job, const Observer& observer) {
  expect_alike(engine, job);
  check(job, engine.size());
  return Tuner(engine, job, observer).run();
}

}  // namespace peerloom::tune
