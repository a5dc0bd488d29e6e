#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "peerloom/source.hpp"
#include "peerloom/types.hpp"

namespace peerloom::backend {

/// A kernel's parameter, as the device lays it out.
struct Parameter {
  /// Saved bundles hold these numbers.
  enum class Kind : std::uint8_t {
    /// Not a pointer, and that is all that the compiler tells.
    value = 0,
    pointer = 1,
    integer = 2,
    real = 3,
    record = 4,
    /// A pointer or an integer of its size.
    word = 5,
  };

  std::uint32_t bytes = 0;
  Kind kind = Kind::value;

  bool operator==(const Parameter&) const = default;
};

struct Signature {
  /// As the user knows it: "scale", "tools::fill", or one of `Source::instantiations` to the letter.
  std::string name;
  /// What the code calls it.
  std::string symbol;
  std::vector<Parameter> parameters;

  bool operator==(const Signature&) const = default;
};

/// Source compiled for one target. Loading it needs no compiler.
struct Binary {
  std::string code;
  std::vector<Signature> kernels;
  /// The compiler's warnings.
  std::string log;

  bool operator==(const Binary&) const = default;
};

/// A backend's run-time compiler. It needs no device, and any thread may use it.
class Compiler {
 public:
  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  /// Changes whenever what `compile` makes of a source may. It is part of each key of the disk cache, so it
  /// should not load the compiler: see `file_identity`. Throws `Unavailable` if there is no compiler.
  virtual std::string identity() = 0;
  /// Such as "NVRTC 13.0". Throws `Unavailable`.
  virtual std::string version() = 0;
  /// The options under which arithmetic rounds as it does on the CPU, with nothing fused.
  virtual std::vector<std::string> exact_arithmetic() const = 0;

  /// Compiles as C++20 unless the options say otherwise. Headers are looked for in `source.headers`, beside
  /// the file that includes them, in the include folders and in the compiler's own. The cache knows of no
  /// other place. Throws a `CompileError` with the log, in which the text is called `source.name`.
  virtual Binary compile(const Source& source, const std::string& target) = 0;
};

/// Throws `Unavailable` if the backend has none.
Compiler& compiler(Backend backend);

/// The real path, size and time of a compiler's file.
std::string file_identity(const std::string& path);

}  // namespace peerloom::backend
