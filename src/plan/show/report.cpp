#include <fmt/core.h>

#include "plan/collective.hpp"
#include "plan/file/json.hpp"
#include "plan/show/text.hpp"

namespace peerloom::plan {
namespace {

std::string finding_as_json(const Finding& finding) {
  std::string places;
  for (const Location& place : finding.places) {
    places += fmt::format(R"({}{{"rank": {}, "worker": {}, "step": {}}})", places.empty() ? "" : ", ",
                          place.rank, place.worker, place.step);
  }
  return fmt::format(R"({{"kind": "{}", "message": {}, "places": [{}]}})", name_of(finding.kind),
                     json::literal(finding.message), places);
}

std::string traffic_as_json(const Traffic& traffic) {
  return fmt::format(R"({{"chunks": {}, "messages": {}}})", traffic.chunks, traffic.messages);
}

}  // namespace

std::string report_as_text(const Plan& plan, const Report& report, std::string_view source) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text += printable(fmt::format("{}: {}: {}", source, name_of(finding.kind), finding.message)) + '\n';
  }
  if (!report.sound()) return text;
  const auto add = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<24}{}\n", label, value);
  };
  const auto amount = [](const Traffic& traffic) {
    return fmt::format("{} chunks, {:.4g} times the message", traffic.chunks, traffic.messages);
  };
  text = fmt::format("{}: {} is sound\n", printable(source), title_of(plan));
  add("result", states_result(plan) ? "proved" : "none stated, so none checked");
  if (states_result(plan) && report.roundings > 0) {
    add("reduction order", report.rank_order ? "rank order" : "not rank order");
    add("roundings", std::to_string(report.roundings));
  }
  add("moved between ranks", amount(report.between_ranks));
  add("moved between hosts", amount(report.between_hosts));
  add("longest chain of waits", std::to_string(report.longest_wait_chain));
  return text;
}

std::string report_as_json(const Plan& plan, const Report& report) {
  std::string text = fmt::format("{{\n  \"name\": {}", json::literal(plan.name));
  const auto add = [&](std::string_view key, const auto& value) {
    text += fmt::format(",\n  \"{}\": {}", key, value);
  };
  add("collective", json::literal(collective_name(plan)));
  add("ranks", plan.ranks());
  if (has_root(plan)) add("root", plan.root);
  add("sound", report.sound());
  add("states_result", states_result(plan));
  if (report.sound()) {
    add("rank_order", report.rank_order);
    add("roundings", report.roundings);
    add("between_ranks", traffic_as_json(report.between_ranks));
    add("between_hosts", traffic_as_json(report.between_hosts));
    add("longest_wait_chain", report.longest_wait_chain);
  }
  std::string findings;
  for (const Finding& finding : report.findings) {
    findings += (findings.empty() ? "\n    " : ",\n    ") + finding_as_json(finding);
  }
  add("findings", findings.empty() ? "[]" : '[' + findings + "\n  ]");
  return text + "\n}\n";
}

}  // namespace peerloom::plan
