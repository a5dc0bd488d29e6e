#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/device.hpp"
#include "group/heap.hpp"
#include "plan/halo/schedule.hpp"

namespace peerloom::execute {

struct Station;

/// Past so many, a `Halo` forgets the one that has been unused for longest.
inline constexpr std::size_t most_halo_schedules = 64;

/// One call of a `Halo`, with checked arguments.
struct HaloWork {
  const plan::halo::Schedule* schedule = nullptr;
  /// Never that of another schedule of this halo.
  std::uint64_t schedule_id = 0;
  /// The schedule has not run before.
  bool is_new = false;
  /// The first element of each.
  std::array<std::byte*, max_halo_tensors> tensors{};

  /// Where a tensor starts in symmetric memory, if all of it is there.
  group::Location locate(const group::SymmetricHeap& heap, std::size_t tensor) const;
};

enum class HaloPart : std::uint8_t { whole, start, finish };

/// Runs the calls of one `Halo` on one rank.
///
/// Each link has memory for two calls, and each call sends a label over every link both ways. So a rank that
/// starts call n knows that its neighbours have finished call n - 2, and may write their half without asking.
class HaloRunner : public backend::Resource {
 public:
  /// A `finish` has the work of the `start` before it.
  virtual void run(const HaloWork& work, HaloPart part, std::optional<Stream> stream) = 0;
  /// See `Engine::skip_to_call`.
  virtual void skip_to_call(std::uint32_t number) = 0;
};

/// Both are collective.
std::unique_ptr<HaloRunner> make_cpu_halo(group::Member& member, group::SymmetricHeap& heap,
                                          const plan::halo::Grid& grid);
std::unique_ptr<HaloRunner> make_device_halo(Station& station, group::SymmetricHeap& heap,
                                             const plan::halo::Grid& grid, std::optional<int> max_blocks);

/// Writes a line to the log for each face that the rank sends, copies or clears. `path` names the way that
/// the step at a position sends its face.
void log_paths(const group::Member& member, const plan::halo::Schedule& schedule,
               const std::function<std::string_view(std::size_t)>& path);

}  // namespace peerloom::execute
