#include "bench_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include "algorithms/catalog.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "bench_plan.hpp"
#include "group/environment.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

/// More than any machine has, and small enough for a double to hold every size up to it.
constexpr std::size_t most_bytes = std::size_t{1} << 50;

template <class Enum>
using Alias = std::pair<std::string_view, Enum>;

constexpr auto type_aliases = std::to_array<Alias<DataType>>({{"double", DataType::float64},
                                                              {"fp64", DataType::float64},
                                                              {"f64", DataType::float64},
                                                              {"float", DataType::float32},
                                                              {"fp32", DataType::float32},
                                                              {"f32", DataType::float32},
                                                              {"half", DataType::float16},
                                                              {"fp16", DataType::float16},
                                                              {"f16", DataType::float16},
                                                              {"bf16", DataType::bfloat16},
                                                              {"bfloat", DataType::bfloat16},
                                                              {"fp8", DataType::float8_e4m3},
                                                              {"e4m3", DataType::float8_e4m3},
                                                              {"f8e4m3", DataType::float8_e4m3},
                                                              {"fp8_e4m3", DataType::float8_e4m3},
                                                              {"float8_e4m3fn", DataType::float8_e4m3},
                                                              {"e5m2", DataType::float8_e5m2},
                                                              {"f8e5m2", DataType::float8_e5m2},
                                                              {"fp8_e5m2", DataType::float8_e5m2},
                                                              {"int", DataType::int32},
                                                              {"i8", DataType::int8},
                                                              {"i32", DataType::int32},
                                                              {"i64", DataType::int64},
                                                              {"u8", DataType::uint8},
                                                              {"u32", DataType::uint32},
                                                              {"u64", DataType::uint64}});
constexpr auto op_aliases = std::to_array<Alias<Reduce>>({{"add", Reduce::sum},
                                                          {"prod", Reduce::product},
                                                          {"mul", Reduce::product},
                                                          {"minimum", Reduce::min},
                                                          {"maximum", Reduce::max},
                                                          {"avg", Reduce::average},
                                                          {"mean", Reduce::average}});
constexpr auto scaled_sum_names =
    std::to_array<std::string_view>({"premul_sum", "pre_multiplied_sum", "mulsum"});

template <class Enum, std::size_t Count>
Enum parse_with(const std::array<Alias<Enum>, Count>& aliases, std::string_view option,
                std::string_view text) {
  for (const auto& [name, value] : aliases) {
    if (same_name(text, name)) return value;
  }
  return parse<Enum>(option, text);
}

std::optional<std::size_t> whole_number(std::string_view text) {
  text = trim(text);
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// As in nccl-tests, every unit is a power of 1024, however it is spelt.
std::optional<double> bytes_in_unit(std::string_view unit) {
  if (unit.empty() || same_name(unit, "b") || same_name(unit, "byte") || same_name(unit, "bytes")) return 1;
  double bytes = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    bytes *= 1024;
    for (const char* suffix : {"", "b", "i", "ib"}) {
      if (same_name(unit, prefix + suffix)) return bytes;
    }
  }
  return std::nullopt;
}

std::size_t parse_size(std::string_view option, std::string_view typed) {
  const std::string_view text = trim(typed);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = bytes_in_unit(text.substr(static_cast<std::size_t>(end - text.data())));
  if (error != std::errc() || !unit || !(number >= 0) || (*unit == 1 && number != std::floor(number))) {
    throw InvalidArgument(fmt::format("{} takes a size in bytes, such as 4096, 4k, 4KiB or 1.5M, not {}",
                                      option, quote(typed)));
  }
  if (number * *unit > static_cast<double>(most_bytes)) {
    throw InvalidArgument(
        fmt::format("{} takes a size up to {}, not {}", option, format_bytes(most_bytes), quote(typed)));
  }
  return static_cast<std::size_t>(number * *unit);
}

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
    options.factor = whole_number(*arguments.factor).value_or(0);
    if (options.factor < 2) {
      throw InvalidArgument(
          fmt::format("-f takes a whole number from 2 up, not {}", quote(*arguments.factor)));
    }
  }
}

void interpret_ranks(const BenchArguments& arguments, BenchOptions& options) {
  if (arguments.ranks) {
    const std::size_t ranks = whole_number(*arguments.ranks).value_or(0);
    if (ranks < 1 || ranks > max_ranks) {
      throw InvalidArgument(
          fmt::format("-n takes a number of ranks from 1 to {}, not {}", max_ranks, quote(*arguments.ranks)));
    }
    options.ranks = static_cast<int>(ranks);
  }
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
  if (whole_number(*arguments.ranks_as)) {
    throw InvalidArgument("--ranks takes processes or threads; give the number of ranks with -n");
  }
  constexpr auto kinds = std::to_array<std::string_view>({"processes", "threads"});
  options.threads = choose("--ranks", *arguments.ranks_as, kinds) == 1;
  if (options.threads && !options.ranks) throw InvalidArgument("--ranks threads needs -n, to say how many");
}

void interpret_root(const BenchArguments& arguments, BenchOptions& options) {
  if (!arguments.root) return;
  tune::Workload& workload = options.workload;
  if (!workload.has_root()) {
    throw InvalidArgument(fmt::format("--root is for broadcast, reduce, gather and scatter, not for {}",
                                      quote(workload.collective_name())));
  }
  const int ranks = options.ranks ? *options.ranks : group::read_launch().size;
  const std::size_t root = whole_number(*arguments.root).value_or(max_ranks);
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
    if (!workload.scaled) workload.op = parse_with(op_aliases, "-o", *arguments.op);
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

std::vector<std::int64_t> parse_numbers(std::string_view option, std::string_view text, int least,
                                        std::size_t most_numbers) {
  std::vector<std::int64_t> all;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find_first_of("x,", first), text.size());
    const std::string_view word = trim(text.substr(first, end - first));
    int number = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || stop != word.data() + word.size() || number < least ||
        all.size() == most_numbers) {
      throw InvalidArgument(
          most_numbers == 1
              ? fmt::format("{} takes a whole number from {} up, not {}", option, least, quote(text))
              : fmt::format("{} takes up to {} whole numbers from {} up, such as 2x3 or 2,3, not {}", option,
                            most_numbers, least, quote(text)));
    }
    all.push_back(number);
    first = end + 1;
  }
  return all;
}

DataType parse_type(const std::string& name) { return parse_with(type_aliases, "-d", name); }

std::size_t parse_bytes(std::string_view option, std::string_view text) { return parse_size(option, text); }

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
  if (arguments.plan) options.plan_file = *arguments.plan;
  return options;
}

std::vector<std::size_t> BenchOptions::sizes() const {
  std::vector<std::size_t> all{min_bytes};
  if (min_bytes == 0 && max_bytes >= size_of(workload.type)) all.push_back(size_of(workload.type));
  while (all.back() != 0 && all.back() <= max_bytes / factor) all.push_back(all.back() * factor);
  return all;
}

std::vector<std::string> BenchOptions::rank_arguments() const {
  std::vector<std::string> words{"bench"};
  const auto add = [&](const char* option, const auto& value) {
    words.insert(words.end(), {option, fmt::to_string(value)});
  };
  if (workload.plan) {
    add("--plan", path_for_ranks(plan_file));
  } else {
    words.emplace_back(name_of(workload.collective));
  }
  if (workload.has_root()) add("--root", workload.root);
  add("--backend", name_of(backend));
  add("-b", min_bytes);
  add("-e", max_bytes);
  add("-f", factor);
  add("-d", name_of(workload.type));
  add("-o", workload.scaled ? scaled_sum_names[0] : name_of(workload.op));
  add("--buffers", name_of(workload.buffers));
  if (!workload.algorithm.empty()) add("--algorithm", workload.algorithm);
  words.emplace_back(workload.in_place ? "--in-place" : "--out-of-place");
  if (report) words.push_back("--report=" + *report);
  if (json) words.emplace_back("--json");
  return words;
}

}  // namespace peerloom::cli
