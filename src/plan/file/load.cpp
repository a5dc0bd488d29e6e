#include "plan/file/load.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"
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

void save_plan(const Plan& plan, const std::string& path) {
  const std::string text = to_json(plan);
  if (text.size() > most_file_bytes) {
    throw InvalidArgument(fmt::format("the plan takes {}, but the limit for a file is {}; use fewer ranks",
                                      format_bytes(text.size()), format_bytes(most_file_bytes)));
  }
  write_file(path, text);
}

Report verify(const LoadedPlan& loaded) {
  // The importer leaves out what is out of bounds, and what follows from that is no news.
  const auto out_of_bounds = [](const Finding& finding) { return finding.kind == Finding::Kind::bounds; };
  Report report = std::ranges::any_of(loaded.findings, out_of_bounds) ? Report{} : verify(loaded.plan);
  // The importer can say why a signal or packet of the original does not order a race.
  const bool races = !report.sound() && report.findings.front().kind == Finding::Kind::race;
  report.findings.insert(races ? report.findings.begin() : report.findings.end(), loaded.findings.begin(),
                         loaded.findings.end());
  return report;
}

}  // namespace peerloom::plan
