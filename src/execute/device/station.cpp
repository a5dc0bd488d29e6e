#include "execute/device/station.hpp"

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/loading.hpp"
#include "execute/device/sources.hpp"

namespace peerloom::execute {

static_assert(detail::most_ranks == max_ranks);

/// Half of a Hopper GPU's L2, since each of its two parts keeps a copy of what it reads from the other.
/// All ranks must cut a message alike, so the device is not asked.
constexpr std::size_t cache_bytes = 24 << 20;

Station::Station(group::Member& rank, group::SymmetricHeap& heap, backend::Accelerator& gpu,
                 Stream own_stream, int ranks_per_device)
    : member(rank),
      accelerator(gpu),
      lone_thread(!gpu.concurrency().threads),
      // Kernels index the scratch with 32 bits.
      scratch_bytes(round_down(std::min(rank.settings().staging_bytes.value_or(0) / 2, std::size_t{1} << 31),
                               piece_unit)),
      cached_bytes(lone_thread || rank.spans_hosts()
                       ? scratch_bytes
                       : cache_bytes / static_cast<std::size_t>(ranks_per_device)),
      blocks(static_cast<std::size_t>(
          std::min(rank.settings().max_blocks.value_or(1), lone_thread ? 1 : detail::most_blocks))),
      health(rank, gpu),
      lane(gpu, own_stream),
      arena(heap.allocate_private(detail::arena::scratch + 2 * scratch_bytes +
                                  WindowTables::bytes_for(rank.size()))),
      tables(gpu, own_stream, heap, lane, *arena) {
  if (group::Transport* transport = heap.transport())
    relay =
        std::make_unique<Relay>(rank, *transport, health.mailbox()->errands, [this] { return lane.idle(); });
}

detail::Identity Station::identity() const {
  return {reinterpret_cast<char*>(arena->local), health.mailbox(), member.rank(), member.size()};
}

backend::Kernel Station::load(const std::string& source, const char* kernel_name, const group::Call& call) {
  return load_together(member, call, accelerator, lone_thread ? lone_thread_preamble + source : source,
                       kernel_name);
}

void Station::launch(backend::Kernel kernel, backend::Grid grid, const void* parameter, Stream stream) const {
  if (lone_thread) grid.threads = 1;
  accelerator.launch_early(kernel, grid, parameter, stream);
}

void Station::check() {
  health.poll();
  member.check();
}

}  // namespace peerloom::execute
