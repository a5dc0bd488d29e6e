#include "bench_json.hpp"

#include <nlohmann/json.hpp>

#include "base/activation.hpp"
#include "base/tensor.hpp"

namespace peerloom::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& report) {
  // A device's name comes from firmware and a plan's from a file, so they need not be UTF-8.
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// And a list for the rows.
void add_conditions(Json& report, const tune::Conditions& conditions) {
  report.update({{"ranks", conditions.ranks},
                 {"ranks_as", conditions.threads ? "threads" : "processes"},
                 {"backend", name_of(conditions.backend)},
                 {"device", conditions.device},
                 {"ranks_per_device", conditions.ranks_per_device},
                 {"hosts", conditions.workload.hosts},
                 {"pinned", conditions.pinned},
                 {"method", tune::describe_method(conditions.backend)},
                 {"rows", Json::array()}});
}

Json describe_products(std::string_view name, const Products& products) {
  const GemmOptions& plan = products.plan;
  return {{"version", PEERLOOM_VERSION},
          {"operation", name},
          {"type", name_of(plan.type)},
          {"activation", name_of(plan.activation)},
          {"tf32", plan.tf32},
          {"tile", plan.tile ? Json{plan.tile->rows, plan.tile->columns} : Json()},
          {"transposed", products.shapes.front().transposed}};
}

Json row_of(const tune::Workload& workload, const tune::Contest& contest) {
  Json candidates = Json::array();
  for (const auto& [recipe, time_us] : contest.timings)
    candidates.push_back({{"name", recipe.label()}, {"time_us", time_us}});
  return {{"collective", name_of(workload.collective)},
          {"type", name_of(workload.type)},
          {"buffers", name_of(workload.buffers)},
          {"bytes", contest.bytes},
          {"default", contest.incumbent.recipe.label()},
          {"default_us", contest.incumbent.time_us},
          {"tuned", contest.winner.recipe.label()},
          {"tuned_us", contest.winner.time_us},
          {"replaced", contest.replaced},
          {"margin", contest.margin},
          {"candidates", std::move(candidates)}};
}

}  // namespace

std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows) {
  const tune::Workload& workload = conditions.workload;
  Json report{{"version", PEERLOOM_VERSION},
              {"collective", workload.collective_name()},
              {"root", workload.has_root() ? Json(workload.root) : Json()},
              {"type", name_of(workload.type)},
              {"op", workload.reduces() ? Json(name_of(workload.op)) : Json()},
              {"pre_multiplied", workload.scaled},
              {"buffers", name_of(workload.buffers)},
              {"in_place", workload.in_place},
              {"checked", workload.states_result()}};
  add_conditions(report, conditions);
  for (const tune::Row& row : rows) {
    const std::optional<std::size_t> wrong = tune::wrong_count(row, conditions);
    report["rows"].push_back({{"bytes", row.bytes},
                              {"count", row.count},
                              {"time_us", row.time_us},
                              {"algbw_gbs", tune::algorithm_bandwidth(row)},
                              {"busbw_gbs", tune::bus_bandwidth(row, conditions)},
                              {"wrong", wrong ? Json(*wrong) : Json()},
                              {"algorithm", row.algorithm},
                              {"tuned", row.tuned != nullptr ? Json(row.tuned->label()) : Json()},
                              {"calls", row.calls}});
  }
  return dump(report);
}

std::string format_json(const HaloBench& bench, const tune::Conditions& conditions,
                        std::span<const tune::HaloRow> rows) {
  Json report{{"version", PEERLOOM_VERSION},
              {"collective", "halo"},
              {"grid", plan::halo::describe(bench.grid, bench.options.corners)},
              {"type", name_of(conditions.workload.type)},
              {"layout", name_of(bench.layout)},
              {"buffers", name_of(conditions.workload.buffers)}};
  add_conditions(report, conditions);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    report["rows"].push_back({{"bytes", rows[i].bytes},
                              {"halo_bytes", rows[i].halo_bytes},
                              {"shape", std::vector(bench.shapes[i].begin(), bench.shapes[i].end())},
                              {"time_us", rows[i].time_us},
                              {"algbw_gbs", rows[i].bandwidth()},
                              {"wrong", rows[i].wrong},
                              {"calls", rows[i].calls}});
  }
  return dump(report);
}

std::string format_json(const Products& products, Backend backend, const std::string& device,
                        std::span<const tune::GemmRow> rows) {
  Json report = describe_products("gemm", products);
  report.update({{"backend", name_of(backend)}, {"device", device}});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const tune::GemmShape& shape = products.shapes[i];
    report["rows"].push_back({{"m", shape.m},
                              {"n", shape.n},
                              {"k", shape.k},
                              {"time_us", rows[i].time_us},
                              {"gflops", shape.gflops(rows[i].time_us)},
                              {"wrong", rows[i].wrong}});
  }
  return dump(report);
}

std::string format_json(std::string_view name, const Products& products, const tune::Conditions& conditions,
                        std::span<const tune::FusedRow> rows) {
  Json report = describe_products(name, products);
  add_conditions(report, conditions);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const tune::GemmShape& shape = products.shapes[i];
    report["rows"].push_back({{"m", shape.m},
                              {"n", shape.n},
                              {"k", shape.k},
                              {"time_us", rows[i].time_us},
                              {"compute_us", rows[i].compute_us},
                              {"collective_us", rows[i].collective_us},
                              {"separate_us", rows[i].separate_us},
                              {"wrong", rows[i].wrong}});
  }
  return dump(report);
}

std::string format_json(const tune::Outcome& outcome) {
  Json report{{"version", PEERLOOM_VERSION},
              {"ending", name_of(outcome.ending)},
              {"seconds", outcome.seconds},
              {"dropped", outcome.dropped}};
  Json rows = Json::array();
  for (const auto& [conditions, contests] : outcome.series) {
    report.update({{"ranks", conditions.ranks},
                   {"backend", name_of(conditions.backend)},
                   {"device", conditions.device},
                   {"hosts", conditions.workload.hosts},
                   {"in_place", conditions.workload.in_place}});
    for (const tune::Contest& contest : contests) rows.push_back(row_of(conditions.workload, contest));
  }
  report["rows"] = std::move(rows);
  return dump(report);
}

}  // namespace peerloom::cli
