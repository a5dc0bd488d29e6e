// Halos on a device. A kernel reads its steps from a table, which is copied to the device once for each
// shape.

#include "execute/halo.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>
#include <span>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "execute/device/halo_table.hpp"
#include "execute/device/sources.hpp"
#include "execute/device/station.hpp"

namespace peerloom::execute {
namespace {

using detail::u32;
using detail::u64;
using detail::halo::Side;
using detail::halo::Step;
using detail::halo::Task;

/// It holds the longest table, of two steps for each link and tensor, and hundreds of usual ones.
constexpr std::size_t step_room = std::size_t{1} << 20;
static_assert(2 * plan::halo::most_links * max_halo_tensors * (sizeof(Step) + sizeof(Task)) <= step_room);

/// With a task for each block, in as many tables as a `Halo` keeps shapes.
std::size_t table_room_for(const Station& station) {
  return step_room + round_up(most_halo_schedules * station.blocks * sizeof(Task), 256);
}

constexpr group::Call making{.kind = group::Call::Kind::make_halo};
constexpr group::Call running{.kind = group::Call::Kind::halo};

class DeviceHalo final : public HaloRunner {
 public:
  // Neighbours cannot meet the other ranks later, so all kernels are loaded now.
  DeviceHalo(Station& station, group::SymmetricHeap& heap, const plan::halo::Grid& grid,
             std::optional<int> max_blocks)
      : station_(station),
        heap_(heap),
        blocks_(std::min(station.blocks, static_cast<std::size_t>(max_blocks.value_or(detail::most_blocks)))),
        room_(grid, station),
        tables_at_(detail::halo::memory::halves + 2 * room_.half_bytes),
        table_room_(table_room_for(station)),
        short_exchange_(station.load(short_halo_source, halo_kernel_name, making)),
        exchange_(station.load(halo_source, halo_kernel_name, making)),
        adjoint_(station.load(halo_adjoint_source, halo_kernel_name, making)),
        region_(heap.allocate_private(
            tables_at_ + table_room_ +
                (station.member.spans_hosts() ? station.blocks * room_.longest_slot : 0),
            making.kind)) {
    station.member.agree(making, group::attempt(station.member.rank(), [&] {
                           pinned_ = station.accelerator.host_memory(table_room_);
                         }));
    launch_.self = station.identity();
    std::ranges::copy(running.words(), launch_.call);
    launch_.memory = reinterpret_cast<char*>(region_->local);
    launch_.half_bytes = room_.half_bytes;
    launch_.outboxes = launch_.memory + tables_at_ + table_room_;
    launch_.outbox_bytes = static_cast<u32>(room_.longest_slot);
    launch_.counters = static_cast<u32>(blocks_);
  }

  void run(const HaloWork& work, HaloPart part, std::optional<Stream> stream) override {
    if (part != HaloPart::finish) current_ = &table_for(work);
    Placed& placed = *current_;
    launch_.steps = reinterpret_cast<const Step*>(launch_.memory + tables_at_ + placed.offset);
    launch_.step_count = static_cast<u32>(placed.table.steps.size());
    launch_.task_count = static_cast<u32>(placed.table.tasks.size());
    launch_.tasks = reinterpret_cast<const Task*>(launch_.steps + launch_.step_count);
    launch_.starts = part != HaloPart::finish;
    launch_.finishes = part != HaloPart::start;
    launch_.offers = !placed.shifts.empty();
    std::memcpy(static_cast<void*>(launch_.tensors), static_cast<const void*>(work.tensors.data()),
                sizeof launch_.tensors);
    const bool sums = work.schedule->operation == plan::halo::Operation::adjoint;
    const backend::Kernel kernel = sums ? adjoint_ : launch_.task_count != 0 ? short_exchange_ : exchange_;
    station_.enqueue(stream, Lane::Order::collective, [&](Stream queue, bool captured) {
      if (!placed.on_device) {
        station_.accelerator.copy(region_->local + tables_at_ + placed.offset, mirror_of(placed),
                                  placed.bytes(), queue);
      }
      // A copy that is captured is made only by the replays.
      (captured ? placed.in_graph : placed.on_device) = true;
      station_.launch(kernel, placed.table.grid, &launch_, queue);
    });
  }

  void skip_to_call(std::uint32_t number) override {
    station_.enqueue({}, Lane::Order::collective, [&](Stream queue, bool /*captured*/) {
      std::vector<u64> counters(blocks_);
      const auto copy = [&](void* to, const void* from) {
        station_.accelerator.copy(to, from, blocks_ * sizeof(u64), queue);
        station_.accelerator.synchronize(queue);
      };
      copy(counters.data(), region_->local + detail::halo::memory::counters);
      // Stays on the same side of the alternation of halves.
      std::ranges::fill(counters, number - 1 + (number - 1 - counters.front()) % 2);
      copy(region_->local + detail::halo::memory::counters, counters.data());
    });
  }

 private:
  /// A table and its place, which is the same on the device and in the pinned copy.
  struct Placed {
    std::uint64_t schedule_id = 0;
    /// For each face on offer, how far the peer's address of it is from this rank's.
    std::vector<u64> shifts;
    HaloTable table;
    std::size_t offset = 0;
    bool on_device = false;
    /// It has to stay for good.
    bool in_graph = false;

    std::size_t bytes() const {
      return table.steps.size() * sizeof(Step) + table.tasks.size() * sizeof(Task);
    }
  };

  std::byte* mirror_of(const Placed& placed) const {
    return static_cast<std::byte*>(pinned_.get()) + placed.offset;
  }

  /// Leaves the list empty unless all long faces are symmetric: a link's slots are counted for all or for
  /// none.
  void find_shifts(const HaloWork& work, const HaloTable& table) {
    shifts_.clear();
    std::array<group::Location, max_halo_tensors> locations;
    for (u32 rest = table.long_faces; rest != 0; rest &= rest - 1) {
      const auto tensor = static_cast<std::size_t>(std::countr_zero(rest));
      locations.at(tensor) = work.locate(heap_, tensor);
      if (!locations.at(tensor)) return;
    }
    for (const Step& step : table.steps) {
      const Side& out = step.out;
      if (out.path == Side::slots || out.path == Side::offer)
        shifts_.push_back(locations.at(out.tensor).seen_by(out.peer) -
                          address_of(work.tensors.at(out.tensor)));
    }
  }

  Placed& table_for(const HaloWork& work) {
    const auto kin = std::ranges::find(tables_, work.schedule_id, &Placed::schedule_id);
    if (kin != tables_.end()) {
      if (kin->table.long_faces == 0) return *kin;
      find_shifts(work, kin->table);
      const auto same = std::find_if(kin, tables_.end(), [&](const Placed& placed) {
        return placed.schedule_id == work.schedule_id && placed.shifts == shifts_;
      });
      if (same != tables_.end()) return *same;
    }
    HaloTable table = make_halo_table(*work.schedule, room_, *region_, blocks_);
    find_shifts(work, table);
    auto shift = shifts_.begin();
    for (Step& step : table.steps) {
      if (step.out.path != Side::slots || shifts_.empty()) continue;
      step.out.path = Side::offer;
      step.out.chunks = 0;
      step.out.header.address = *shift++;
    }
    log_paths(station_.member, *work.schedule, [&](std::size_t position) {
      constexpr std::array names{
          "", "", "as packets", "through slots", "with no staging", "over the network"};
      return names.at(table.steps[position].out.path);
    });
    return place({work.schedule_id, shifts_, std::move(table)});
  }

  Placed& place(Placed placed) {
    for (int attempt = 0; attempt < 2; ++attempt) {
      placed.offset = 0;
      auto next = tables_.begin();
      for (; next != tables_.end() && next->offset - placed.offset < placed.bytes(); ++next)
        placed.offset = next->offset + next->bytes();
      if (table_room_ - placed.offset >= placed.bytes()) {
        std::byte* const tasks =
            std::ranges::copy(std::as_bytes(std::span(placed.table.steps)), mirror_of(placed)).out;
        std::ranges::copy(std::as_bytes(std::span(placed.table.tasks)), tasks);
        return *tables_.insert(next, std::move(placed));
      }
      station_.lane.drain();
      tables_.remove_if([](const Placed& old) { return !old.in_graph; });
    }
    throw OutOfMemory(
        fmt::format("graphs hold the tables of {} shapes, which fill this Halo's {}: make another Halo",
                    tables_.size(), format_bytes(table_room_)));
  }

  Station& station_;
  group::SymmetricHeap& heap_;
  std::size_t blocks_;
  HaloRoom room_;
  std::size_t tables_at_;
  std::size_t table_room_;
  backend::Kernel short_exchange_;
  backend::Kernel exchange_;
  backend::Kernel adjoint_;
  std::shared_ptr<const group::Region> region_;
  std::shared_ptr<void> pinned_;
  /// By offset.
  std::list<Placed> tables_;
  Placed* current_ = nullptr;
  std::vector<u64> shifts_;
  detail::halo::Launch launch_{};
};

static_assert(std::bit_cast<group::Call::Words>(group::Call{.root = 1})[1] ==
              (std::bit_cast<group::Call::Words>(group::Call{})[1] |
               u64{1} << detail::halo::Launch::peer_shift));

}  // namespace

std::unique_ptr<HaloRunner> make_device_halo(Station& station, group::SymmetricHeap& heap,
                                             const plan::halo::Grid& grid, std::optional<int> max_blocks) {
  return std::make_unique<DeviceHalo>(station, heap, grid, max_blocks);
}

}  // namespace peerloom::execute
