#include "tune/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/collective.hpp"
#include "plan/show/text.hpp"

namespace peerloom::tune {
namespace {

constexpr std::string_view columns = "{:>12} {:>12} {:>12} {:>9} {:>9} {:>7}  {}";

std::string describe_choice(const Row& row) {
  if (row.tuned == nullptr) return plan::printable(row.algorithm);
  const std::string changes = row.tuned->changes();
  return fmt::format("{} (tuned{}{})", plan::printable(row.algorithm), changes.empty() ? "" : ": ", changes);
}

double bus_factor(const Workload& workload, int ranks) {
  if (const plan::Plan* custom = workload.custom()) {
    return static_cast<double>(std::ranges::max(workload.plan->report.chunks_sent)) /
           std::max(plan::input_chunks(*custom), plan::output_chunks(*custom));
  }
  if (workload.collective == Collective::broadcast || workload.collective == Collective::reduce) return 1;
  return (workload.collective == Collective::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

}  // namespace

std::string describe_workload(const Workload& workload) {
  std::string text = plan::printable(workload.collective_name());
  if (workload.has_root()) text += fmt::format(" with root {}", workload.root);
  text += fmt::format(", {}", name_of(workload.type));
  if (workload.reduces())
    text += fmt::format(" {}{}", workload.scaled ? "pre-multiplied " : "", name_of(workload.op));
  return fmt::format("{}, {} buffers, {}", text, name_of(workload.buffers),
                     workload.in_place ? "in place" : "out of place");
}

double algorithm_bandwidth(const Row& row) {
  return row.time_us > 0 ? static_cast<double>(row.bytes) / row.time_us / 1e3 : 0;
}

double bus_bandwidth(const Row& row, const Conditions& conditions) {
  return algorithm_bandwidth(row) * bus_factor(conditions.workload, conditions.ranks);
}

std::optional<std::size_t> wrong_count(const Row& row, const Conditions& conditions) {
  if (row.faults.total() == 0 && !conditions.workload.states_result()) return std::nullopt;
  return row.faults.total();
}

std::string describe_ranks(const Conditions& conditions) {
  const std::string where = fmt::format("{} ({})", name_of(conditions.backend), conditions.device);
  if (conditions.ranks == 1) return "1 rank on " + where;
  std::string text = fmt::format("{} ranks as {} on {}", conditions.ranks,
                                 conditions.threads ? "threads" : "processes", where);
  if (conditions.backend == Backend::cpu) {
    text += conditions.pinned ? ", each pinned to a core" : ", sharing cores";
  } else if (conditions.ranks_per_device > 1) {
    text += fmt::format("; {} ranks share one device, so their data crosses no link",
                        conditions.ranks_per_device);
  }
  if (conditions.workload.hosts > 1) text += fmt::format("; {} hosts", conditions.workload.hosts);
  return text;
}

std::string_view describe_method(Backend backend) {
  if (backend == Backend::sycl) return "the median call with its launch and wait, on its slowest rank";
  return backend == Backend::cpu
             ? "the median call, on its slowest rank, with the input rewritten before each"
             : "per call in the median replay of a graph, on its slowest rank";
}

std::string describe_faults(const Row& row) {
  return fmt::format(
      "{} at {} bytes: wrong output elements {}, changed input elements {}, damaged guard bytes {}",
      plan::printable(row.algorithm), row.bytes, row.faults.output, row.faults.input, row.faults.guard);
}

std::string format_heading(const Conditions& conditions) {
  std::string titles = fmt::format(columns, "size", "count", "time", "algbw", "busbw", "wrong", "algorithm");
  std::string units = fmt::format(columns, "(B)", "(elements)", "(us)", "(GB/s)", "(GB/s)", "", "");
  titles[0] = units[0] = '#';
  units.erase(units.find_last_not_of(' ') + 1);
  const char* const unchecked = conditions.workload.states_result()
                                    ? ""
                                    : "# the plan states no result, so its output is not checked\n";
  return fmt::format("# {}\n# {}\n# time: {}\n{}{}\n{}\n", describe_workload(conditions.workload),
                     describe_ranks(conditions), describe_method(conditions.backend), unchecked, titles,
                     units);
}

std::string format_row(const Row& row, const Conditions& conditions) {
  const auto figure = [](double value) { return fmt::format("{:.2f}", value); };
  const std::optional<std::size_t> wrong = wrong_count(row, conditions);
  return fmt::format(columns, row.bytes, row.count, figure(row.time_us), figure(algorithm_bandwidth(row)),
                     figure(bus_bandwidth(row, conditions)), wrong ? std::to_string(*wrong) : "N/A",
                     describe_choice(row)) +
         '\n';
}

}  // namespace peerloom::tune
