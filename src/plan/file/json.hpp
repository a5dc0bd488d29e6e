#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// JSON from a stranger: read within limits, with errors that name the file and the place in it.
namespace peerloom::plan::json {

inline constexpr std::size_t most_nesting = 64;
inline constexpr std::size_t most_entries = std::size_t{1} << 20;
inline constexpr std::size_t most_values = std::size_t{1} << 26;

class Value;

/// Every failure, here and in `Value`, is an `InvalidArgument`.
class Document {
 public:
  /// `text` is UTF-8, or UTF-16 after a byte-order mark. `source` names it in messages.
  Document(std::string_view text, std::string source);

  Value root() const;

 private:
  friend class Value;
  class Builder;

  enum class Type : std::uint8_t { null, boolean, integer, real, string, array, object };

  /// A stretch of `characters_`.
  struct Text {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
  };

  /// Nodes lie in the order of the file, so a node's descendants are those from it up to `end`. That takes
  /// a fraction of the memory of a tree.
  struct Node {
    Type type = Type::null;
    std::uint32_t end = 0;
    Text key{};
    /// A boolean, an integer, the number of entries, or a string's begin and size.
    std::int64_t content = 0;
  };

  std::string_view view(Text text) const { return {characters_.data() + text.begin, text.size}; }

  std::string source_;
  std::string characters_;
  std::deque<Node> nodes_;
};

/// A value of a document that outlives it.
class Value {
 public:
  Value(const Document& document, std::uint32_t index) : document_(&document), index_(index) {}

  bool is_object() const { return node().type == Document::Type::object; }
  bool is_string() const { return node().type == Document::Type::string; }

  /// A member that is null counts as absent.
  std::optional<Value> find(std::string_view key) const;
  Value operator[](std::string_view key) const;

  /// The entries of a list of at most `most`.
  std::vector<Value> list(std::size_t most = most_entries) const;
  /// The same of a member, which may be absent.
  std::vector<Value> list_at(std::string_view key, std::size_t most = most_entries) const;

  bool boolean() const;
  std::string_view string() const;
  int integer(int least = std::numeric_limits<int>::min(), int most = std::numeric_limits<int>::max()) const;
  /// A whole number from 0 to 2^63 - 1, which anything larger counts as.
  std::size_t size() const;
  /// An index into `count` things, which `things` names in the plural.
  int index(std::size_t count, std::string_view things) const;
  /// The position of this string among `choices`.
  std::size_t choice(std::span<const std::string_view> choices) const;

  /// "steps[1][4].kind".
  std::string place() const;
  /// Throws "FILE: PLACE `predicate`".
  [[noreturn]] void refuse(std::string_view predicate) const;

 private:
  const Document::Node& node() const { return document_->nodes_[index_]; }
  void expect(Document::Type type, std::string_view what) const;

  const Document* document_;
  std::uint32_t index_;
};

/// `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string literal(std::string_view text);

}  // namespace peerloom::plan::json
