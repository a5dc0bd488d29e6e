#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/collective.hpp"
#include "base/names.hpp"
#include "ops/arguments.hpp"
#include "peerloom/types.hpp"
#include "plan/file/load.hpp"
#include "tune/reference.hpp"

namespace peerloom::tune {

enum class Buffers : std::uint8_t { plain, symmetric };

/// A plan in which the verifier has found nothing, with what else it reported.
struct SoundPlan {
  plan::LoadedPlan loaded;
  plan::Report report;
};

/// A collective call, all but its size.
struct Workload {
  Collective collective = Collective::all_reduce;
  DataType type = DataType::float32;
  Reduce op = Reduce::sum;
  Buffers buffers = Buffers::plain;
  bool in_place = false;
  /// A name in the catalog, or empty to leave the choice to the library.
  std::string_view algorithm{};
  int root = 0;
  /// The sum is pre-multiplied, with another factor on each rank.
  bool scaled = false;
  /// Takes the place of `algorithm`, and of `collective` if it has a custom one.
  std::shared_ptr<const SoundPlan> plan{};
  /// On several, the default algorithms round at each.
  int hosts = 1;
  /// The plan that runs may reduce in any order, whatever the above say.
  bool any_order = false;

  /// The plan, if its collective is a custom one.
  const plan::Plan* custom() const;
  std::string_view collective_name() const;
  bool has_root() const { return custom() == nullptr && is_rooted(collective); }
  /// Whether `op` matters.
  bool reduces() const;
  /// False if nothing is required of the output.
  bool states_result() const;

  ops::Shape shape(int rank, int ranks) const;
  /// As in nccl-tests, a call's size is that of the longer of the root's two buffers. This is how many bytes
  /// of it each element of the call's count stands for.
  std::size_t bytes_per_count(int ranks) const;

  /// `wanted`, unless the call would round it otherwise than the reference does. Throws an `InvalidArgument`
  /// if there are no data whose result is known to the bit.
  Data data(Data wanted) const;
};

}  // namespace peerloom::tune

template <>
struct peerloom::Names<peerloom::tune::Buffers> {
  static constexpr auto all = std::to_array<std::string_view>({"plain", "symmetric"});
};
