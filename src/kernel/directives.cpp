#include "kernel/directives.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace peerloom::kernel {
namespace {

constexpr auto npos = std::string_view::npos;

bool is_of_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

std::string with_lines_joined(std::string_view text) {
  std::string joined;
  for (std::size_t slash = 0; (slash = text.find('\\')) != npos;) {
    const std::size_t next = text.find_first_not_of(" \t\r", slash + 1);
    const bool joins = next != npos && text[next] == '\n';
    joined += text.substr(0, joins ? slash : slash + 1);
    text.remove_prefix(joins ? next + 1 : slash + 1);
  }
  return joined += text;
}

/// Reads as much of C++ as it takes to tell a directive from a comment or a string.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  /// A word, a literal or one other character, which may be a line's end. Empty at the end of the text.
  std::string_view token() {
    skip_blanks();
    if (done()) return {};
    if (rest_[0] == '"' || rest_[0] == '\'') return take(literal_length());
    if (!is_of_word(rest_[0])) return take(1);
    const bool number = std::isdigit(static_cast<unsigned char>(rest_[0])) != 0;
    const auto end =
        std::ranges::find_if(rest_, [&](char c) { return !is_of_word(c) && !(number && c == '\''); });
    const std::string_view word = take(static_cast<std::size_t>(end - rest_.begin()));
    const bool raw = word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R";
    if (raw && rest_.starts_with('"')) skip_past(fmt::format("){}\"", rest_.substr(1, rest_.find('(') - 1)));
    return word;
  }

  /// Takes `character` if it comes next.
  bool accept(char character) {
    skip_blanks();
    return rest_.starts_with(character) && !take(1).empty();
  }

  Inclusion inclusion(std::string_view directive) {
    const bool quoted = accept('"');
    if (!quoted && !accept('<')) return {};
    Inclusion found{std::string(take(rest_.find_first_of(quoted ? "\"\n" : ">\n"))), quoted,
                    directive.ends_with("_next")};
    accept(quoted ? '"' : '>');
    return found;
  }

 private:
  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_past(std::string_view end) {
    take(rest_.find(end));
    take(end.size());
  }

  void skip_blanks() {
    for (take(rest_.find_first_not_of(blanks)); rest_.starts_with("/*");
         take(rest_.find_first_not_of(blanks))) {
      take(2);
      skip_past("*/");
    }
    if (rest_.starts_with("//")) take(rest_.find('\n'));
  }

  /// One that is not closed ends with its line.
  std::size_t literal_length() const {
    std::size_t length = 1;
    while (length < rest_.size() && rest_[length] != rest_[0] && rest_[length] != '\n')
      length += rest_[length] == '\\' ? 2 : 1;
    return length < rest_.size() && rest_[length] == rest_[0] ? length + 1 : length;
  }

  static constexpr std::string_view blanks = " \t\r\f\v";
  std::string_view rest_;
};

}  // namespace

std::vector<Inclusion> inclusions_in(std::string_view text) {
  const std::string joined = with_lines_joined(text);
  std::vector<Inclusion> found;
  std::string_view previous;
  for (Lexer lexer(joined); !lexer.done();) {
    const std::string_view word = lexer.token();
    if (previous == "#" &&
        (word == "include" || word == "include_next" || word == "import" || word == "embed")) {
      found.push_back(lexer.inclusion(word));
    } else if ((word == "__has_include" || word == "__has_include_next") && lexer.accept('(')) {
      // Libraries wrap the test in a macro, whose parameter is no file. What passes the test gets included.
      if (Inclusion tested = lexer.inclusion(word); !tested.name.empty()) found.push_back(std::move(tested));
    }
    previous = word;
  }
  return found;
}

}  // namespace peerloom::kernel
