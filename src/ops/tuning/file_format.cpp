#include <fmt/core.h>

#include <algorithm>

#include "algorithms/catalog.hpp"
#include "base/text.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/tuning/file.hpp"
#include "plan/file/format.hpp"
#include "plan/file/json.hpp"
#include "plan/limits.hpp"

namespace peerloom::ops {
namespace {

using plan::json::literal;
using plan::json::Value;
using Plans = std::vector<std::shared_ptr<const plan::Plan>>;

constexpr std::string_view format_name = "peerloom-tuning";
/// Readers ignore keys that they do not know, so a new key that changes an entry's meaning needs a new
/// version.
constexpr int format_version = 1;
constexpr auto buffer_kinds = std::to_array<std::string_view>({"plain", "symmetric"});

template <class Enum>
Enum read_choice(const Value& value) {
  return static_cast<Enum>(value.choice(Names<Enum>::all));
}

int count_at(const Value& entry, std::string_view key, int most) {
  const std::optional<Value> value = entry.find(key);
  return value ? value->integer(0, most) : 0;
}

TuningEntry::Key read_key(const Value& entry) {
  Hardware hardware{.device = std::string(entry["device"].string()),
                    .backend = read_choice<Backend>(entry["backend"]),
                    .ranks_per_gpu = count_at(entry, "ranks_per_gpu", max_ranks)};
  const Value hosts = entry["ranks_per_host"];
  for (const Value& host : hosts.list(max_ranks))
    hardware.ranks_per_host.push_back(host.integer(1, max_ranks));
  if (hardware.ranks_per_host.empty()) hosts.refuse("must have a number for each host, but is empty");
  return {std::move(hardware), read_choice<Collective>(entry["collective"]),
          read_choice<DataType>(entry["type"]), entry["buffers"].choice(buffer_kinds) == 1};
}

std::string_view read_built_in(const Value& name, Collective collective) {
  std::vector<std::string_view> names;
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    if (algorithm.collective == collective) names.push_back(algorithm.name);
  }
  return names[name.choice(names)];
}

std::optional<Recipe> read_recipe(const Value& entry, Collective collective, const Plans& plans) {
  Recipe recipe{.collective = collective,
                .workers = count_at(entry, "workers", plan::limits::workers / max_ranks),
                .threads = count_at(entry, "threads", plan::limits::threads),
                .replicas = count_at(entry, "replicas", plan::limits::replicas),
                .piece_bytes = count_at(entry, "piece_bytes", plan::limits::piece_bytes)};
  const std::optional<Value> protocol = entry.find("protocol");
  if (protocol) recipe.protocol = read_choice<Protocol>(*protocol);
  if (const std::optional<Value> index = entry.find("plan")) {
    recipe.plan = plans[static_cast<std::size_t>(index->index(plans.size(), "plans"))];
    recipe.algorithm = recipe.plan->name;
    if (protocol) protocol->refuse("is only for a built-in algorithm");
    if (recipe.plan->custom || recipe.plan->collective != collective)
      index->refuse(fmt::format("is not a plan for {}", name_of(collective)));
    return recipe;
  }
  if (!entry.find("algorithm") && recipe.changes().empty()) return std::nullopt;
  recipe.algorithm = read_built_in(entry["algorithm"], collective);
  return recipe;
}

TuningEntry read_entry(const Value& value, const Plans& plans) {
  TuningEntry entry{read_key(value), value["min_bytes"].size(), value["max_bytes"].size()};
  if (entry.max_bytes < entry.min_bytes) value["max_bytes"].refuse("is below min_bytes");
  entry.recipe = read_recipe(value, entry.key.collective, plans);
  return entry;
}

TunedTile read_product(const Value& value) {
  const auto flag = [&](std::string_view key) { return value.find(key) && value[key].boolean(); };
  const TunedTile tuned{{std::string(value["device"].string()), read_choice<Backend>(value["backend"]),
                         read_choice<DataType>(value["type"]), flag("tf32"), value["m"].integer(1),
                         value["n"].integer(1), value["k"].integer(1), flag("transposed")},
                        {value["tile_rows"].integer(0), value["tile_columns"].integer(0)}};
  try {
    gemm::check({tuned.key.type, Activation::none, tuned.key.tf32, tuned.tile}, "is no product");
  } catch (const InvalidArgument& error) {
    value.refuse(error.what());
  }
  return tuned;
}

std::string write_product(const TunedTile& tuned) {
  const auto& [device, backend, type, tf32, m, n, k, transposed] = tuned.key;
  return fmt::format(
      R"({{"device": {}, "backend": "{}", "type": "{}", "tf32": {}, "m": {}, "n": {}, "k": {}, )"
      R"("transposed": {}, "tile_rows": {}, "tile_columns": {}}})",
      literal(device), name_of(backend), name_of(type), tf32, m, n, k, transposed, tuned.tile.rows,
      tuned.tile.columns);
}

/// Adds its plan to `plans`, if that is new.
std::string write_recipe(const Recipe& recipe, Plans& plans) {
  std::string text = literal(recipe.algorithm);
  if (recipe.plan) {
    const auto index =
        std::ranges::find_if(plans, [&](const auto& plan) { return *plan == *recipe.plan; }) - plans.begin();
    if (index == std::ssize(plans)) plans.push_back(recipe.plan);
    text += fmt::format(R"(, "plan": {})", index);
  }
  if (recipe.protocol) text += fmt::format(R"(, "protocol": "{}")", name_of(*recipe.protocol));
  for (const auto& [key, count] :
       {std::pair("workers", recipe.workers), std::pair("threads", recipe.threads),
        std::pair("replicas", recipe.replicas), std::pair("piece_bytes", recipe.piece_bytes)}) {
    if (count != 0) text += fmt::format(R"(, "{}": {})", key, count);
  }
  return text;
}

std::string write_entry(const TuningEntry& entry, Plans& plans) {
  const auto& [hardware, collective, type, symmetric] = entry.key;
  std::string hosts;
  for (const int count : hardware.ranks_per_host)
    hosts += fmt::format("{}{}", hosts.empty() ? "" : ", ", count);
  return fmt::format(
      R"({{"device": {}, "backend": "{}", "ranks_per_host": [{}], {}"collective": "{}", "type": "{}", )"
      R"("buffers": "{}", "min_bytes": {}, "max_bytes": {}, "algorithm": {}}})",
      literal(hardware.device), name_of(hardware.backend), hosts,
      hardware.ranks_per_gpu != 0 ? fmt::format(R"("ranks_per_gpu": {}, )", hardware.ranks_per_gpu) : "",
      name_of(collective), name_of(type), buffer_kinds[symmetric ? 1 : 0], entry.min_bytes, entry.max_bytes,
      entry.recipe ? write_recipe(*entry.recipe, plans) : "null");
}

}  // namespace

TuningFile TuningFile::parse(std::string_view text, const std::string& source) {
  const plan::json::Document document(text, source);
  const Value root = document.root();
  if (const auto format = root.find("format");
      !format || !format->is_string() || format->string() != format_name)
    root.refuse(fmt::format(R"(is no tuning file: it lacks "format": "{}")", format_name));
  if (const int version = root["version"].integer(1); version > format_version) {
    root["version"].refuse(
        fmt::format("is {}, but this Peerloom reads tuning files up to version {}; use a newer one", version,
                    format_version));
  }
  Plans plans;
  for (const Value& plan : root.list_at("plans", most_entries))
    plans.push_back(std::make_shared<const plan::Plan>(plan::from_json(plan)));
  TuningFile file;
  int index = 0;
  for (const Value& value : root["entries"].list(most_entries)) {
    TuningEntry entry = read_entry(value, plans);
    entry.place = fmt::format("{}: entries[{}]", source, index++);
    file.add(std::move(entry));
  }
  for (const Value& value : root.list_at("products", most_entries)) file.add(read_product(value));
  return file;
}

std::string TuningFile::json() const {
  Plans plans;
  std::string text = fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"entries\": [",
                                 format_name, format_version);
  for (const TuningEntry& entry : entries_)
    text.append(&entry == entries_.data() ? "\n    " : ",\n    ").append(write_entry(entry, plans));
  text += "\n  ],\n  \"products\": [";
  for (const TunedTile& tile : tiles_)
    text.append(&tile == tiles_.data() ? "\n    " : ",\n    ").append(write_product(tile));
  text += "\n  ],\n  \"plans\": [";
  for (const auto& plan : plans)
    text.append(&plan == plans.data() ? "\n" : ",\n").append(trim(plan::to_json(*plan)));
  return text + "]\n}\n";
}

}  // namespace peerloom::ops
