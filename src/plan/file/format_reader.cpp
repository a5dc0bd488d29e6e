#include <fmt/core.h>

#include "plan/file/format.hpp"
#include "plan/limits.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {
namespace {

using json::Value;

template <class Read>
auto read_each(const std::vector<Value>& entries, Read read) {
  std::vector<decltype(read(entries.front()))> result;
  result.reserve(entries.size());
  for (const Value& entry : entries) result.push_back(read(entry));
  return result;
}

int integer_or(const Value& object, std::string_view key, int fallback) {
  const auto found = object.find(key);
  return found ? found->integer() : fallback;
}

int size_or_least(const Value& object, std::string_view key, int least, int most) {
  const auto found = object.find(key);
  return found ? found->integer(least, most) : least;
}

Chunk read_chunk(const Value& value) {
  const std::vector<Value> parts = value.list();
  if (parts.size() != 3) value.refuse("must be [rank, buffer, index]");
  return {parts[0].integer(), static_cast<Buffer>(parts[1].choice(Names<Buffer>::all)), parts[2].integer()};
}

Flag read_flag(const Value& value) {
  const std::vector<Value> parts = value.list();
  if (parts.size() != 2) value.refuse("must be [peer, index]");
  return {parts[0].integer(), parts[1].integer()};
}

Step read_step(const Value& value) {
  Step step;
  step.kind = static_cast<Step::Kind>(value["kind"].choice(step_names));
  step.worker = integer_or(value, "worker", 0);
  step.stage = integer_or(value, "stage", 0);
  step.sources = read_each(value.list_at("sources"), read_chunk);
  step.destinations = read_each(value.list_at("destinations"), read_chunk);
  if (moves_data(step) || value.find("extent")) step.extent = read_chunk(value["extent"]);
  if (const auto completes = value.find("completes")) step.completes = completes->boolean();
  step.flags = read_each(value.list_at("flags"), read_flag);
  step.distance = integer_or(value, "distance", 0);
  return step;
}

CustomCollective read_custom(const Value& value) {
  CustomCollective custom{.name = std::string(value["name"].string()),
                          .input_blocks = value["input_blocks"].integer(0, limits::chunks),
                          .output_blocks = value["output_blocks"].integer(0, limits::chunks)};
  custom.in_place = read_each(value.list_at("in_place", limits::ranks), [](const Value& row) {
    return read_each(row.list(), [](const Value& entry) {
      const int index = entry.integer(-1, limits::chunks);
      return index < 0 ? std::nullopt : std::optional(index);
    });
  });
  custom.result = read_each(value.list_at("result", limits::ranks), [](const Value& row) {
    return read_each(row.list(), [](const Value& entry) { return read_each(entry.list(), read_chunk); });
  });
  return custom;
}

}  // namespace

Plan from_json(const Value& root) {
  // First, since any other key may mean something else in a later version.
  if (const int version = root["version"].integer(1); version > format_version) {
    root["version"].refuse(fmt::format(
        "is {}, but this Peerloom reads plans up to version {}; use a newer one", version, format_version));
  }
  const std::vector<Value> ranks = root["steps"].list(limits::ranks);
  if (ranks.empty()) root["steps"].refuse("must have a list for each rank, but is empty");
  const int count = static_cast<int>(ranks.size());

  Plan plan;
  plan.name = root["name"].string();
  if (const Value collective = root["collective"]; collective.is_object()) {
    plan.custom = read_custom(collective);
  } else {
    plan.collective = static_cast<Collective>(collective.choice(Names<Collective>::all));
  }
  if (const auto modes = root.find("modes"))
    plan.modes = static_cast<Modes>(modes->choice(Names<Modes>::all));
  plan.root = size_or_least(root, "root", 0, count - 1);
  plan.hosts =
      read_each(root.list_at("hosts", limits::ranks), [](const Value& host) { return host.integer(); });
  plan.split = size_or_least(root, "split", 1, limits::chunks / count);
  plan.workers = size_or_least(root, "workers", 1, limits::workers / count);
  plan.scratch_chunks = size_or_least(root, "scratch_chunks", 0, limits::chunks / count);
  plan.packet_chunks = size_or_least(root, "packet_chunks", 0, limits::chunks / count);
  plan.flags = size_or_least(root, "flags", 0, limits::flags / count);
  plan.depth = size_or_least(root, "depth", 1, limits::rounds);
  plan.threads = size_or_least(root, "threads", 0, limits::threads);
  plan.replicas = size_or_least(root, "replicas", 0, limits::replicas);
  plan.piece_bytes = size_or_least(root, "piece_bytes", 0, limits::piece_bytes);
  plan.steps = read_each(ranks, [](const Value& steps) { return read_each(steps.list(), read_step); });
  return plan;
}

}  // namespace peerloom::plan
