#include "bench_json.hpp"

#include <nlohmann/json.hpp>

namespace peerloom::cli {

std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows) {
  using Json = nlohmann::ordered_json;
  const tune::Workload& workload = conditions.workload;
  Json report{{"version", PEERLOOM_VERSION},
              {"collective", workload.collective_name()},
              {"root", workload.has_root() ? Json(workload.root) : Json()},
              {"type", name_of(workload.type)},
              {"op", workload.reduces() ? Json(name_of(workload.op)) : Json()},
              {"pre_multiplied", workload.scaled},
              {"buffers", name_of(workload.buffers)},
              {"in_place", workload.in_place},
              {"ranks", conditions.ranks},
              {"ranks_as", conditions.threads ? "threads" : "processes"},
              {"backend", name_of(conditions.backend)},
              {"device", conditions.device},
              {"ranks_per_device", conditions.ranks_per_device},
              {"hosts", workload.hosts},
              {"pinned", conditions.pinned},
              {"method", tune::describe_method(conditions.backend)},
              {"checked", workload.states_result()},
              {"rows", Json::array()}};
  for (const tune::Row& row : rows) {
    const std::optional<std::size_t> wrong = tune::wrong_count(row, conditions);
    report["rows"].push_back({{"bytes", row.bytes},
                              {"count", row.count},
                              {"time_us", row.time_us},
                              {"algbw_gbs", tune::algorithm_bandwidth(row)},
                              {"busbw_gbs", tune::bus_bandwidth(row, conditions)},
                              {"wrong", wrong ? Json(*wrong) : Json()},
                              {"algorithm", row.algorithm},
                              {"calls", row.calls}});
  }
  // A device's name comes from firmware and a plan's from a file, so they need not be UTF-8.
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace peerloom::cli
