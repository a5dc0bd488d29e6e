#include <fmt/core.h>

#include "plan/collective.hpp"
#include "plan/file/format.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {
namespace {

std::string text_of(int number) { return std::to_string(number); }
std::string text_of(const std::optional<int>& number) { return number ? text_of(*number) : "-1"; }
std::string text_of(const Flag& flag) { return fmt::format("[{}, {}]", flag.peer, flag.index); }
std::string text_of(const Chunk& chunk) {
  return fmt::format(R"([{}, "{}", {}])", chunk.rank, buffer_name(chunk.buffer), chunk.index);
}

template <class T>
std::string text_of(const std::vector<T>& entries) {
  std::string text;
  for (const T& entry : entries) text += (text.empty() ? "" : ", ") + text_of(entry);
  return '[' + text + ']';
}

std::string text_of(const Step& step) {
  std::string text = fmt::format(R"({{"kind": "{}")", step_name(step.kind));
  const auto add = [&](std::string_view key, const auto& value, bool needed) {
    if (needed) text += fmt::format(R"(, "{}": {})", key, text_of(value));
  };
  add("worker", step.worker, step.worker != 0);
  add("stage", step.stage, step.stage != 0);
  add("sources", step.sources, !step.sources.empty());
  add("destinations", step.destinations, !step.destinations.empty());
  add("extent", step.extent, moves_data(step) || step.extent != Chunk{});
  add("flags", step.flags, !step.flags.empty());
  add("distance", step.distance, step.distance != 0);
  return text + (step.completes ? R"(, "completes": true})" : "}");
}

/// A list with an entry on each line, so that plans can be read and compared as text.
template <class T, class Write>
std::string lines(const std::vector<T>& entries, std::size_t indent, Write write) {
  if (entries.empty()) return "[]";
  std::string text;
  for (const T& entry : entries) {
    text += (text.empty() ? "[\n" : ",\n") + std::string(indent + 2, ' ') + write(entry);
  }
  return text + '\n' + std::string(indent, ' ') + ']';
}

std::string text_of(const CustomCollective& custom) {
  const auto row = [](const auto& entries) { return text_of(entries); };
  return fmt::format(
      "{{\n    \"name\": {},\n    \"input_blocks\": {},\n    \"output_blocks\": {},\n"
      "    \"in_place\": {},\n    \"result\": {}\n  }}",
      json::literal(custom.name), custom.input_blocks, custom.output_blocks, lines(custom.in_place, 4, row),
      lines(custom.result, 4, row));
}

}  // namespace

std::string to_json(const Plan& plan) {
  std::string text = fmt::format("{{\n  \"format\": \"{}\"", format_name);
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format(",\n  \"{}\": {}", key, value);
  };
  add("version", text_of(format_version));
  add("name", json::literal(plan.name));
  add("collective", plan.custom ? text_of(*plan.custom) : json::literal(name_of(plan.collective)));
  if (has_root(plan) || plan.root != 0) add("root", text_of(plan.root));
  add("modes", json::literal(name_of(plan.modes)));
  if (!plan.hosts.empty()) add("hosts", text_of(plan.hosts));
  add("split", text_of(plan.split));
  add("workers", text_of(plan.workers));
  add("scratch_chunks", text_of(plan.scratch_chunks));
  add("packet_chunks", text_of(plan.packet_chunks));
  add("flags", text_of(plan.flags));
  add("depth", text_of(plan.depth));
  if (plan.threads != 0) add("threads", text_of(plan.threads));
  if (plan.replicas != 0) add("replicas", text_of(plan.replicas));
  add("steps", lines(plan.steps, 2, [](const std::vector<Step>& steps) {
        return lines(steps, 4, [](const Step& step) { return text_of(step); });
      }));
  return text + "\n}\n";
}

}  // namespace peerloom::plan
