#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "peerloom/types.hpp"
#include "tune/reference.hpp"
#include "tune/workload.hpp"

namespace peerloom::tune {

/// What a call did wrong.
struct Faults {
  /// Elements of the output that are not the reference's.
  std::size_t output = 0;
  /// Elements of the input that changed, other than those that are the output too.
  std::size_t input = 0;
  /// Bytes that changed round the buffers.
  std::size_t guard = 0;

  std::size_t total() const { return output + input + guard; }
  bool operator==(const Faults&) const = default;
};

/// The input and output of one rank's call, laid out between guard bytes in one stretch of memory.
/// It prepares and checks that stretch on the host: for a device, a copy of it.
class Workspace {
 public:
  /// The stretch must start at a multiple of this. So does each buffer that is not inside the other.
  static constexpr std::size_t alignment = 4096;

  Workspace(const Workload& workload, std::size_t count, int rank, int ranks);

  std::size_t bytes() const { return bytes_; }
  /// Each is `{}` on a rank that needs no such buffer.
  View input(std::byte* memory) const { return view_of(input_, memory); }
  View output(std::byte* memory) const { return view_of(output_, memory); }
  /// This rank's, if the call is a pre-multiplied sum.
  std::optional<Number> factor() const;

  /// Writes guards, an output in which every element is wrong, and a new input.
  void prepare(std::byte* memory, std::uint64_t seed, Data data);
  /// Writes the same input again, at the speed of a copy.
  void rewrite_input(std::byte* memory) const;
  /// What is wrong after a call on the latest input.
  Faults check(std::byte* memory) const;

 private:
  struct Place {
    /// 0, where the first guard lies, if there is no such buffer.
    std::size_t offset = 0;
    std::size_t count = 0;
  };
  struct Gap {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  /// Makes room for a buffer and a guard after it.
  Place append(std::size_t count);
  View view_of(const Place& place, std::byte* memory) const;
  std::size_t count_changed_input(std::byte* memory) const;

  Workload workload_;
  Expected expected_;
  std::size_t bytes_ = alignment;
  std::vector<Gap> guards_{{0, alignment}};
  Place input_;
  Place output_;
  std::vector<std::byte> input_period_;
};

}  // namespace peerloom::tune
