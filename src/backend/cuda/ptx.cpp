#include "backend/cuda/ptx.hpp"

#include <algorithm>
#include <charconv>

#include "backend/symbol.hpp"
#include "base/text.hpp"

namespace peerloom::backend::cuda {
namespace {

constexpr auto npos = std::string_view::npos;

/// Removes what comes before the first `separator`, and returns it.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::uint32_t leading_number(std::string_view text) {
  std::uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// From ".param .u64 .ptr name" or ".param .align 8 .b8 name[40]".
Parameter parameter_of(std::string_view declaration) {
  using Kind = Parameter::Kind;
  Parameter parameter;
  while (!declaration.empty()) {
    const std::string_view word = take(declaration, ' ');
    if (word.starts_with(".ptr")) {
      parameter.kind = Kind::pointer;
    } else if (const std::size_t bracket = word.find('['); bracket != npos) {
      parameter = {parameter.bytes * leading_number(word.substr(bracket + 1)), Kind::record};
    } else if (const std::uint32_t bits =
                   word.size() > 2 && word[0] == '.' ? leading_number(word.substr(2)) : 0) {
      const Kind whole = bits == 64 ? Kind::word : Kind::integer;
      const Kind untyped = bits == 64 ? Kind::word : Kind::value;
      parameter = {bits / 8, word[1] == 'f' ? Kind::real : word[1] == 'b' ? untyped : whole};
    }
  }
  return parameter;
}

}  // namespace

std::vector<Signature> kernels_of(std::string_view ptx) {
  std::vector<Signature> kernels;
  while (!ptx.empty()) {
    const std::string_view line = ptx.substr(0, ptx.find('\n'));
    const std::size_t entry = line.find(".entry ");
    const bool defines =
        entry == 0 || line.starts_with(".visible .entry ") || line.starts_with(".weak .entry ");
    if (defines) {
      ptx.remove_prefix(entry + 7);
      Signature kernel;
      kernel.symbol = trim(take(ptx, '('));
      kernel.name = function_name(demangle(kernel.symbol));
      for (std::string_view list = trim(take(ptx, ')')); !list.empty();)
        kernel.parameters.push_back(parameter_of(trim(take(list, ','))));
      // A kernel that is used before its definition is declared first.
      if (std::ranges::find(kernels, kernel) == kernels.end()) kernels.push_back(std::move(kernel));
    }
    take(ptx, '\n');
  }
  return kernels;
}

}  // namespace peerloom::backend::cuda
