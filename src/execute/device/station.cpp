#include "execute/device/station.hpp"

#include <fmt/core.h>

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/emit.hpp"
#include "execute/device/loading.hpp"

namespace peerloom::execute {

static_assert(device::most_ranks == max_ranks);

namespace {

int count_fellows(group::Member& member, int device) {
  const std::vector<int> devices = member.gather({.kind = group::Call::Kind::start}, device);
  int count = 0;
  for (int peer = 0; peer < member.size(); ++peer)
    count +=
        static_cast<int>(member.shares_process(peer) && devices[static_cast<std::size_t>(peer)] == device);
  return count;
}

}  // namespace

Station::Station(group::Member& rank, group::SymmetricHeap& heap, backend::Accelerator& gpu,
                 Stream own_stream)
    : member(rank),
      accelerator(gpu),
      lone_thread(!gpu.concurrency().threads),
      fellows(lone_thread ? count_fellows(rank, gpu.index()) : 0),
      // Kernels index the scratch with 32 bits.
      scratch_bytes(round_down(std::min(rank.settings().staging_bytes.value_or(0) / 2, std::size_t{1} << 31),
                               piece_unit)),
      blocks(static_cast<std::size_t>(
          std::min(rank.settings().max_blocks.value_or(1), lone_thread ? 1 : device::most_blocks))),
      health(rank, gpu),
      lane(gpu, own_stream),
      arena(heap.allocate_private(device::arena::scratch + 2 * scratch_bytes +
                                  WindowTables::bytes_for(rank.size()))),
      tables(gpu, own_stream, heap, lane, *arena) {
  if (group::Transport* transport = heap.transport())
    relay =
        std::make_unique<Relay>(rank, *transport, health.mailbox()->errands, [this] { return lane.idle(); });
}

device::Identity Station::identity() const {
  return {reinterpret_cast<char*>(arena->local), health.mailbox(), member.rank(), member.size()};
}

backend::Kernel Station::load(const std::string& source, const char* kernel_name, const group::Call& call) {
  return load_together(member, call, accelerator, lone_thread ? lone_thread_preamble + source : source,
                       kernel_name);
}

void Station::launch(backend::Kernel kernel, backend::Grid grid, const void* parameter, Stream stream) const {
  if (lone_thread) grid.threads = 1;
  accelerator.launch(kernel, grid, parameter, stream);
}

void Station::check_room(Stream stream) const {
  const int room = accelerator.queues_like(stream);
  if (fellows <= room) return;
  throw InvalidArgument(fmt::format(
      "{} ranks are threads on this device, which runs only {} of a program's own queues at once, so "
      "they would wait for each other for ever: use Group::stream(), or a process for each rank",
      fellows, room));
}

void Station::check() {
  health.poll();
  member.check();
}

}  // namespace peerloom::execute
