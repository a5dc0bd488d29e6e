#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace peerloom::kernel {

/// A file that source text names.
struct Inclusion {
  /// Empty if a macro gives it.
  std::string name;
  /// Written "so" and not <so>.
  bool quoted = false;
  /// As by `#include_next`, which passes over the first header of the name.
  bool next = false;

  bool operator==(const Inclusion&) const = default;
};

/// What the text's `#include`, `#include_next`, `#embed` and `__has_include` name, in whatever branch of an
/// `#if`.
std::vector<Inclusion> inclusions_in(std::string_view text);

}  // namespace peerloom::kernel
