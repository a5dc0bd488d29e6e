#include "bench_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "algorithms/catalog.hpp"
#include "base/number.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "bench_plan.hpp"
#include "group/environment.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

constexpr auto scaled_sum_names = std::to_array<std::string_view>({"premul_sum", "mulsum"});

void interpret_sizes(const BenchArguments& arguments, BenchOptions& options) {
  if (arguments.min_bytes) options.min_bytes = parse_size("-b", *arguments.min_bytes);
  if (arguments.max_bytes) options.max_bytes = parse_size("-e", *arguments.max_bytes);
  // A default gives way to the end that was typed.
  if (!arguments.max_bytes) options.max_bytes = std::max(options.max_bytes, options.min_bytes);
  if (!arguments.min_bytes) options.min_bytes = std::min(options.min_bytes, options.max_bytes);
  if (options.min_bytes > options.max_bytes) {
    throw InvalidArgument(fmt::format("the smallest size, -b {}, must not be above the largest, -e {}",
                                      quote(*arguments.min_bytes), quote(*arguments.max_bytes)));
  }
  if (arguments.factor) {
    options.factor = whole_number<std::size_t>(*arguments.factor).value_or(0);
    if (options.factor < 2) {
      throw InvalidArgument(
          fmt::format("-f takes a whole number from 2 up, not {}", quote(*arguments.factor)));
    }
  }
}

void interpret_ranks(const BenchArguments& arguments, BenchOptions& options) {
  if (arguments.ranks) options.ranks = parse_number("-n", "number of ranks", *arguments.ranks, 1, max_ranks);
  if (options.workload.plan) {
    const int planned = options.workload.plan->loaded.plan.ranks();
    const group::Launch launch = options.ranks ? group::Launch() : group::read_launch();
    if (!options.ranks && launch.launcher.empty()) options.ranks = planned;
    if (const int ranks = options.ranks.value_or(launch.size); ranks != planned) {
      throw InvalidArgument(fmt::format("the plan is for {} ranks, but {} {}", planned,
                                        options.ranks ? "-n asks for" : "the job has", ranks));
    }
  }
  // Under CUDA, processes that share a GPU take turns on it, while threads run side by side.
  options.threads = options.ranks && options.backend == Backend::cuda;
  if (!arguments.ranks_as) return;
  constexpr auto kinds = std::to_array<std::string_view>({"processes", "threads"});
  options.threads = choose("--ranks-as", *arguments.ranks_as, kinds) == 1;
  if (options.threads && !options.ranks)
    throw InvalidArgument("--ranks-as threads needs -n, to say how many");
}

void interpret_root(const BenchArguments& arguments, BenchOptions& options) {
  if (!arguments.root) return;
  tune::Workload& workload = options.workload;
  if (!workload.has_root()) {
    throw InvalidArgument(fmt::format("--root is for broadcast, reduce, gather and scatter, not for {}",
                                      quote(workload.collective_name())));
  }
  const int ranks = options.ranks ? *options.ranks : group::read_launch().size;
  const std::size_t root = whole_number<std::size_t>(*arguments.root).value_or(max_ranks);
  if (root >= static_cast<std::size_t>(ranks)) {
    throw InvalidArgument(
        fmt::format("--root takes a rank from 0 to {}, not {}", ranks - 1, quote(*arguments.root)));
  }
  if (workload.plan && static_cast<int>(root) != workload.root) {
    throw InvalidArgument(
        fmt::format("the plan is for root {}, but --root asks for {}", workload.root, root));
  }
  workload.root = static_cast<int>(root);
}

void interpret_algorithm(const BenchArguments& arguments, const std::string& name, tune::Workload& workload) {
  const algorithms::Algorithm& algorithm = algorithms::find(workload.collective, name);
  workload.algorithm = algorithm.name;
  if (workload.in_place && !algorithm.in_place) {
    throw InvalidArgument(fmt::format("the algorithm {} cannot run with --in-place", algorithm.name));
  }
  if (!algorithm.needs_symmetric) return;
  if (arguments.buffers && workload.buffers != tune::Buffers::symmetric) {
    throw InvalidArgument(fmt::format("the algorithm {} needs --buffers symmetric", algorithm.name));
  }
  workload.buffers = tune::Buffers::symmetric;
}

tune::Workload interpret_workload(const BenchArguments& arguments) {
  if (!arguments.collective && !arguments.plan) {
    throw InvalidArgument(fmt::format("the collective is missing; use one of {}, or --plan",
                                      fmt::join(Names<Collective>::all, ", ")));
  }
  if (arguments.algorithm && arguments.plan)
    throw InvalidArgument("give either --algorithm or --plan, not both");
  if (arguments.in_place && arguments.out_of_place)
    throw InvalidArgument("give either --in-place or --out-of-place, not both");
  tune::Workload workload{.in_place = arguments.in_place};
  if (arguments.type) workload.type = parse_type(*arguments.type);
  if (arguments.op) {
    workload.scaled = std::ranges::any_of(
        scaled_sum_names, [&](std::string_view name) { return same_name(name, *arguments.op); });
    if (!workload.scaled) workload.op = parse_op("-o", *arguments.op);
  }
  if (arguments.buffers) workload.buffers = parse<tune::Buffers>("--buffers", *arguments.buffers);
  if (arguments.plan) {
    take_plan(*arguments.plan, arguments, workload);
  } else {
    workload.collective = parse<Collective>("the collective", *arguments.collective);
    if (arguments.algorithm) interpret_algorithm(arguments, *arguments.algorithm, workload);
  }
  // As in nccl-tests, a collective that reduces nothing ignores -o.
  if (!workload.reduces()) {
    workload.op = Reduce::sum;
    workload.scaled = false;
  }
  return workload;
}

}  // namespace

void add_rank_options(const Command& command, BenchArguments& typed) {
  command.add("-n,--ranks", "N", typed.ranks, "Start N ranks; without it, join the job of a launcher");
  command.add("--ranks-as", "KIND", typed.ranks_as,
              "processes or threads [threads on CUDA, otherwise processes]");
  command.add("--backend", "NAME", typed.backend, "cpu, cuda or sycl [PEERLOOM_BACKEND, or cpu]");
}

void interpret_run(const BenchArguments& arguments, BenchOptions& options) {
  Options group;
  if (arguments.backend) group.backend = parse<Backend>("--backend", *arguments.backend);
  // This also finds a bad setting in the environment once, before each rank would.
  options.backend = resolve(group).backend;
  interpret_ranks(arguments, options);
  interpret_sizes(arguments, options);
}

BenchOptions interpret(const BenchArguments& arguments) {
  BenchOptions options{
      .workload = interpret_workload(arguments), .json = arguments.json, .report = arguments.report};
  interpret_run(arguments, options);
  interpret_root(arguments, options);
  return options;
}

std::vector<std::size_t> BenchOptions::sizes() const {
  std::vector<std::size_t> all{min_bytes};
  if (min_bytes == 0 && max_bytes >= size_of(workload.type)) all.push_back(size_of(workload.type));
  while (all.back() != 0 && all.back() <= max_bytes / factor) all.push_back(all.back() * factor);
  return all;
}

}  // namespace peerloom::cli
