// The only file of the library that includes nlohmann/json, which is slow to compile.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/file/json.hpp"

namespace peerloom::plan::json {
namespace {

/// Valid JSON has other characters than ASCII only in strings, where an escape stands for a UTF-16 unit.
std::string from_utf16(std::string_view text, bool big_endian) {
  std::string narrow;
  for (std::size_t at = 2; at + 1 < text.size(); at += 2) {
    const unsigned high = static_cast<unsigned char>(text[at + (big_endian ? 0 : 1)]);
    const unsigned unit = high << 8 | static_cast<unsigned char>(text[at + (big_endian ? 1 : 0)]);
    narrow += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
  }
  return narrow;
}

/// The parser's message without its own prefix, and without the file's bytes that it quotes.
std::string_view cause_in(std::string_view message) {
  const std::size_t dash = message.find(" - ");
  if (dash == std::string_view::npos) return "a number is too large";
  message.remove_prefix(dash + 3);
  return message.substr(0, message.find("; last read"));
}

}  // namespace

/// Takes the parser's events, and so refuses a document as soon as it passes a limit.
class Document::Builder final : public nlohmann::json::json_sax_t {
 public:
  Builder(Document& document, std::string_view text) : document_(document), text_(text) {}

  bool null() override { return add(Type::null); }
  bool boolean(bool value) override { return add(Type::boolean, value ? 1 : 0); }
  bool number_integer(std::int64_t value) override { return add(Type::integer, value); }
  bool number_unsigned(std::uint64_t value) override {
    constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
    return add(Type::integer, static_cast<std::int64_t>(std::min(value, largest)));
  }
  bool number_float(double value, const std::string& /*spelling*/) override {
    if (value != std::floor(value)) return add(Type::real);
    if (std::abs(value) > 1e18) return add(Type::integer, std::numeric_limits<std::int64_t>::max());
    return add(Type::integer, static_cast<std::int64_t>(value));
  }
  bool string(std::string& value) override {
    const Text text = keep(value);
    return add(Type::string, std::int64_t{text.begin} << 32 | text.size);
  }
  bool binary(nlohmann::json::binary_t& /*value*/) override { return add(Type::null); }
  bool key(std::string& value) override {
    key_ = keep(value);
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return open(Type::object); }
  bool start_array(std::size_t /*size*/) override { return open(Type::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view before = text_.substr(0, position > 0 ? position - 1 : 0);
    const auto line = std::ranges::count(before, '\n') + 1;
    const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    const std::string cause = trim(text_).empty()       ? "the file is empty"
                              : position > text_.size() ? "the file is cut off"
                                                        : fmt::format("not JSON: {}", cause_in(error.what()));
    throw InvalidArgument(fmt::format("{}: line {}, column {}: {}", document_.source_, line, column, cause));
  }

 private:
  static constexpr std::uint32_t still_open = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t size() const { return static_cast<std::uint32_t>(document_.nodes_.size()); }

  Text keep(const std::string& value) {
    const Text text{static_cast<std::uint32_t>(document_.characters_.size()),
                    static_cast<std::uint32_t>(value.size())};
    document_.characters_ += value;
    return text;
  }

  bool add(Type type, std::int64_t content = 0) {
    if (!open_.empty() && ++document_.nodes_[open_.back()].content > std::int64_t{most_entries}) {
      Value(document_, open_.back())
          .refuse(fmt::format("has more than the limit of {} entries", most_entries));
    }
    if (size() == most_values) {
      document_.root().refuse(fmt::format("has more than the limit of {} values", most_values));
    }
    document_.nodes_.push_back({type, size() + 1, std::exchange(key_, {}), content});
    return true;
  }

  bool open(Type type) {
    if (open_.size() == most_nesting) {
      Value(document_, open_[2])
          .refuse(fmt::format("passes the limit of {} levels of nesting", most_nesting));
    }
    add(type);
    document_.nodes_.back().end = still_open;
    open_.push_back(size() - 1);
    return true;
  }

  bool close() {
    document_.nodes_[open_.back()].end = size();
    open_.pop_back();
    return true;
  }

  Document& document_;
  std::string_view text_;
  std::vector<std::uint32_t> open_;
  Text key_;
};

Document::Document(std::string_view text, std::string source) : source_(std::move(source)) {
  std::string narrow;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    narrow = from_utf16(text, text[0] == '\xfe');
    text = narrow;
  }
  Builder builder(*this, text);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
}

std::string literal(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace peerloom::plan::json
