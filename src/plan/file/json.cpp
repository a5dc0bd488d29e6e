#include "plan/file/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/names.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::plan::json {
namespace {

bool is_word(std::string_view key) {
  return !key.empty() && key.size() <= 40 &&
         std::ranges::all_of(key, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

}  // namespace

Value Document::root() const { return {*this, 0}; }

void Value::expect(Document::Type type, std::string_view what) const {
  constexpr std::array found{"null",     "a boolean", "a number", "a fraction",
                             "a string", "a list",    "an object"};
  if (node().type == type) return;
  refuse(fmt::format("must be {}, not {}", what, found.at(static_cast<std::size_t>(node().type))));
}

std::optional<Value> Value::find(std::string_view key) const {
  expect(Document::Type::object, "an object");
  const auto& nodes = document_->nodes_;
  std::optional<Value> found;
  for (std::uint32_t child = index_ + 1; child < node().end; child = nodes[child].end) {
    if (document_->view(nodes[child].key) != key) continue;
    // To take either would make the order of keys matter.
    if (found) found->refuse("is given twice");
    found.emplace(*document_, child);
  }
  return found && found->node().type == Document::Type::null ? std::nullopt : found;
}

Value Value::operator[](std::string_view key) const {
  const std::optional<Value> found = find(key);
  if (!found) refuse(fmt::format("lacks \"{}\"", key));
  return *found;
}

std::vector<Value> Value::list(std::size_t most) const {
  expect(Document::Type::array, "a list");
  const auto size = static_cast<std::size_t>(node().content);
  if (size > most) refuse(fmt::format("has {} entries, but the limit is {}", size, most));
  std::vector<Value> entries;
  entries.reserve(size);
  for (std::uint32_t child = index_ + 1; child < node().end; child = document_->nodes_[child].end) {
    entries.emplace_back(*document_, child);
  }
  return entries;
}

std::vector<Value> Value::list_at(std::string_view key, std::size_t most) const {
  const std::optional<Value> found = find(key);
  return found ? found->list(most) : std::vector<Value>{};
}

bool Value::boolean() const {
  expect(Document::Type::boolean, "true or false");
  return node().content != 0;
}

std::string_view Value::string() const {
  expect(Document::Type::string, "a string");
  const std::int64_t content = node().content;
  return document_->view({static_cast<std::uint32_t>(content >> 32), static_cast<std::uint32_t>(content)});
}

int Value::integer(int least, int most) const {
  expect(Document::Type::integer, "a whole number");
  const std::int64_t value = node().content;
  if (value >= least && value <= most) return static_cast<int>(value);
  const bool clamped = value == std::numeric_limits<std::int64_t>::max();
  refuse(fmt::format("is {}, but must be within the limits {} to {}",
                     clamped ? "out of range" : std::to_string(value), least, most));
}

std::size_t Value::size() const {
  expect(Document::Type::integer, "a whole number");
  if (node().content < 0) refuse(fmt::format("is {}, but must not be negative", node().content));
  return static_cast<std::size_t>(node().content);
}

int Value::index(std::size_t count, std::string_view things) const {
  const int value = integer();
  if (value < 0 || static_cast<std::size_t>(value) >= count) {
    refuse(fmt::format("is {}, which is out of range: the number of {} is {}", value, things, count));
  }
  return value;
}

std::size_t Value::choice(std::span<const std::string_view> choices) const {
  const auto exact = std::ranges::find(choices, string());
  if (exact != choices.end()) return static_cast<std::size_t>(exact - choices.begin());
  return choose(fmt::format("{}: {}", document_->source_, place()), string(), choices);
}

std::string Value::place() const {
  const auto& nodes = document_->nodes_;
  std::string path;
  for (std::uint32_t at = 0; at != index_;) {
    const bool in_list = nodes[at].type == Document::Type::array;
    int position = 0;
    for (++at; nodes[at].end <= index_; at = nodes[at].end) ++position;
    const std::string_view key = document_->view(nodes[at].key);
    if (!in_list && !path.empty()) path += '.';
    path += in_list ? fmt::format("[{}]", position) : is_word(key) ? std::string(key) : quote(key);
  }
  return path.empty() ? "the top level" : path;
}

void Value::refuse(std::string_view predicate) const {
  throw InvalidArgument(fmt::format("{}: {} {}", document_->source_, place(), predicate));
}

}  // namespace peerloom::plan::json
