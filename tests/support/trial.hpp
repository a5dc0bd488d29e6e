#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <vector>

#include "base/collective.hpp"
#include "peerloom/group.hpp"
#include "tune/reference.hpp"

namespace peerloom::test {

enum class Memory : std::uint8_t { plain, symmetric };

inline constexpr std::array memories{Memory::plain, Memory::symmetric};

/// Where a buffer lies.
struct Place {
  Memory memory = Memory::plain;
  /// In elements, from a page boundary. At most `Trial::most_offset`.
  std::size_t offset = 0;
};

/// How the factor of a pre-multiplied sum is given. Each rank has its own.
enum class Scaling : std::uint8_t { none, number, element };

/// One collective call, as one rank makes it.
struct Call {
  Collective collective = Collective::all_reduce;
  /// Elements in each block.
  std::size_t count = 0;
  DataType type = DataType::float32;
  Reduce op = Reduce::sum;
  std::string_view algorithm{};
  Place input{};
  Place output{};
  /// Then both lie where `input` says. It means nothing to an algorithm that has no call in place.
  bool in_place = false;
  /// The input lies in the allocation that usually holds the output, and the other way round.
  bool swapped = false;
  tune::Data data = tune::Data::moderate;
  int root = 0;
  /// A rank passes `{}` for a buffer that only the root needs. Otherwise it passes one that must not change.
  bool omits_unused = false;
  Scaling scaling = Scaling::none;

  /// The same call with both buffers in `memory`.
  Call in(Memory memory) const;
};

std::ostream& operator<<(std::ostream& out, const Call& call);

/// The blocks in the longer of a collective's two buffers.
std::size_t most_blocks(Collective collective, int ranks);

/// A call for each algorithm of each collective, on plain buffers where the algorithm allows them.
std::vector<Call> calls_of_every_algorithm();

/// Memory on which a rank makes collective calls, each on new data, and checks all that they did.
class Trial {
 public:
  static constexpr std::size_t most_offset = 512;

  /// Collective. `capacity` bounds the bytes of any input or output. Trials that are in use together need
  /// different `series`, or they hold the same data.
  Trial(Group& group, std::size_t capacity, std::uint32_t series = 0);

  /// Writes the input, poisons the output, and puts guard bytes on both sides of each.
  void prepare(const Call& call);
  /// Makes the prepared call.
  void call(std::optional<Stream> stream = {});
  /// Whether every bit of the output is right, and the input and the guards are unchanged.
  testing::AssertionResult check();
  /// All three.
  testing::AssertionResult run(const Call& call);

 private:
  /// A buffer with its guards, and what the host last wrote there.
  struct Region {
    std::byte* device = nullptr;
    std::vector<std::byte> image;
  };

  /// Sets up a region round `count` elements, and returns them.
  View lay_out(Region& region, int allocation, Place place, std::size_t count);
  Region& output_region() { return call_.in_place ? regions_[0] : regions_[1]; }
  /// Sets this rank's factor, and returns every rank's.
  std::vector<tune::Number> choose_factors();

  Group* group_;
  std::size_t region_bytes_;
  std::array<Buffer, 2> plain_;
  std::array<Window, 2> symmetric_;
  Buffer factor_element_;
  std::uint64_t seed_;

  Call call_;
  tune::Expected expected_{};
  /// The right output, kept because working it out again would double the time of a sweep.
  std::vector<std::byte> right_;
  std::optional<Factor> factor_;
  std::array<Region, 2> regions_;
  View input_;
  View output_;
};

}  // namespace peerloom::test
