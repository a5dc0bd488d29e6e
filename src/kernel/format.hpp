#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend/compiler.hpp"
#include "base/file.hpp"

/// What saved bundles and the cache's entries are made of. A file is a mark of 8 bytes, a version of 4, the
/// length of its fields in 8, the fields, and the XXH3-128 of all before in 16. Numbers are little-endian,
/// and a text is its length in 4 bytes and then its bytes.
namespace peerloom::kernel {

struct Format {
  /// For messages: "a saved bundle".
  std::string_view what;
  std::string_view mark;
  std::uint32_t version;
};

class Writer {
 public:
  Writer& number(std::size_t value);
  Writer& text(std::string_view value);
  Writer& binary(const backend::Binary& value);

  const std::string& fields() const { return fields_; }
  /// The whole file. Throws an `InvalidArgument` if it is over the limit.
  std::string seal(const Format& format) const;

 private:
  std::string fields_;
};

/// Each function throws an `InvalidArgument` that says what is wrong with the bytes.
class Reader {
 public:
  explicit Reader(std::string_view fields) : rest_(fields) {}
  /// Checks a whole file, and reads its fields.
  Reader(std::string_view file, const Format& format);

  std::uint32_t number();
  /// A number of things that follow.
  std::uint32_t count(std::string_view things, std::uint32_t most);
  std::string_view text();
  backend::Binary binary();
  void expect_end() const;

 private:
  std::string_view take(std::size_t bytes);

  std::string_view rest_;
};

}  // namespace peerloom::kernel
