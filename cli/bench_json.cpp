#include "bench_json.hpp"

#include <nlohmann/json.hpp>

namespace peerloom::cli {

std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows) {
  using Json = nlohmann::ordered_json;
  const tune::Workload& workload = conditions.workload;
  Json report{{"version", PEERLOOM_VERSION},
              {"collective", name_of(workload.collective)},
              {"type", name_of(workload.type)},
              {"op", reduces(workload.collective) ? Json(name_of(workload.op)) : Json()},
              {"buffers", name_of(workload.buffers)},
              {"in_place", workload.in_place},
              {"ranks", conditions.ranks},
              {"ranks_as", conditions.threads ? "threads" : "processes"},
              {"backend", name_of(conditions.backend)},
              {"device", conditions.device},
              {"ranks_per_device", conditions.ranks_per_device},
              {"pinned", conditions.pinned},
              {"method", tune::describe_method(conditions.backend)},
              {"rows", Json::array()}};
  for (const tune::Row& row : rows) {
    report["rows"].push_back({{"bytes", row.bytes},
                              {"count", row.count},
                              {"time_us", row.time_us},
                              {"algbw_gbs", tune::algorithm_bandwidth(row)},
                              {"busbw_gbs", tune::bus_bandwidth(row, conditions)},
                              {"wrong", row.faults.total()},
                              {"algorithm", row.algorithm},
                              {"calls", row.calls}});
  }
  // A device's name comes from firmware, and need not be UTF-8.
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace peerloom::cli
