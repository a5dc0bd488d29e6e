#pragma once

#include <span>
#include <string>
#include <string_view>

namespace peerloom {

/// A shared library that is loaded at run time, and stays loaded.
class Library {
 public:
  /// Loads the first of `paths` that loads. Throws an `Unavailable` that names `what` and gives `advice`.
  Library(std::string_view what, std::span<const std::string> paths, std::string_view advice);

  /// Loads one of Peerloom's own, which lies beside the library. The advice is for when it is not there, and
  /// for when what it links to is not.
  static Library plug_in(std::string_view what, const char* file, std::string_view to_build,
                         std::string_view to_load);

  /// Throws `Unavailable` if the library is too old to have the symbol.
  void* find(const char* symbol) const;
  bool has(const char* symbol) const;

 private:
  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace peerloom
