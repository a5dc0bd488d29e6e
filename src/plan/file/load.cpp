#include "plan/file/load.hpp"

#include <algorithm>

#include "plan/file/disk.hpp"
#include "plan/file/format.hpp"
#include "plan/file/json.hpp"
#include "plan/import/mscclpp.hpp"

namespace peerloom::plan {

LoadedPlan parse_plan(std::string_view text, const std::string& source) {
  const json::Document document(text, source);
  const json::Value root = document.root();
  // To each format, the other's mark is just an unknown key.
  const auto format = root.find("format");
  if (format && format->is_string() && format->string() == format_name) return {from_json(root)};
  if (root.find("gpus")) return mscclpp::import_plan(root);
  root.refuse(R"(is no plan: it has neither "format": "peerloom-plan" nor the "gpus" of an MSCCL++ plan)");
}

LoadedPlan load_plan(const std::string& path) { return parse_plan(read_file(path), path); }

Report verify(const LoadedPlan& loaded) {
  // The importer leaves out what is out of bounds, and what follows from that is no news.
  const auto out_of_bounds = [](const Finding& finding) { return finding.kind == Finding::Kind::bounds; };
  Report report = std::ranges::any_of(loaded.findings, out_of_bounds) ? Report{} : verify(loaded.plan);
  report.findings.insert(report.findings.end(), loaded.findings.begin(), loaded.findings.end());
  return report;
}

}  // namespace peerloom::plan
