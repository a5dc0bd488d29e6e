#include "tune/report.hpp"

#include <fmt/core.h>

namespace peerloom::tune {
namespace {

constexpr std::string_view columns = "{:>12} {:>12} {:>12} {:>9} {:>9} {:>7}  {}";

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
  return text;
}

std::string describe_workload(const Workload& workload) {
  const std::string op = reduces(workload.collective) ? fmt::format(" {}", name_of(workload.op)) : "";
  return fmt::format("{}, {}{}, {} buffers, {}", name_of(workload.collective), name_of(workload.type), op,
                     name_of(workload.buffers), workload.in_place ? "in place" : "out of place");
}

}  // namespace

double algorithm_bandwidth(const Row& row) {
  return row.time_us > 0 ? static_cast<double>(row.bytes) / row.time_us / 1e3 : 0;
}

double bus_bandwidth(const Row& row, const Conditions& conditions) {
  const double passes = conditions.workload.collective == Collective::all_reduce ? 2 : 1;
  return algorithm_bandwidth(row) * passes * (conditions.ranks - 1) / conditions.ranks;
}

std::string_view describe_method(Backend backend) {
  return backend == Backend::cpu
             ? "the median call, on its slowest rank, with the input rewritten before each"
             : "per call in the median replay of a graph, on its slowest rank";
}

std::string describe_faults(const Row& row) {
  return fmt::format(
      "{} at {} bytes: wrong output elements {}, changed input elements {}, damaged guard bytes {}",
      row.algorithm, row.bytes, row.faults.output, row.faults.input, row.faults.guard);
}

std::string format_heading(const Conditions& conditions) {
  std::string titles = fmt::format(columns, "size", "count", "time", "algbw", "busbw", "wrong", "algorithm");
  std::string units = fmt::format(columns, "(B)", "(elements)", "(us)", "(GB/s)", "(GB/s)", "", "");
  titles[0] = units[0] = '#';
  units.erase(units.find_last_not_of(' ') + 1);
  return fmt::format("# {}\n# {}\n# time: {}\n{}\n{}\n", describe_workload(conditions.workload),
                     describe_ranks(conditions), describe_method(conditions.backend), titles, units);
}

std::string format_row(const Row& row, const Conditions& conditions) {
  const auto figure = [](double value) { return fmt::format("{:.2f}", value); };
  return fmt::format(columns, row.bytes, row.count, figure(row.time_us), figure(algorithm_bandwidth(row)),
                     figure(bus_bandwidth(row, conditions)), row.faults.total(), row.algorithm) +
         '\n';
}

}  // namespace peerloom::tune
