#include "execute/device/station.hpp"

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/loading.hpp"

namespace peerloom::execute {

static_assert(device::most_ranks == max_ranks);

Station::Station(group::Member& rank, group::SymmetricHeap& heap, backend::Accelerator& gpu,
                 Stream own_stream)
    : member(rank),
      accelerator(gpu),
      // Kernels index the scratch with 32 bits.
      scratch_bytes(round_down(std::min(rank.settings().staging_bytes.value_or(0) / 2, std::size_t{1} << 31),
                               piece_unit)),
      blocks(static_cast<std::size_t>(std::min(rank.settings().max_blocks.value_or(1), device::most_blocks))),
      health(rank, gpu),
      lane(gpu, own_stream),
      arena(heap.allocate_private(device::arena::scratch + 2 * scratch_bytes)) {}

device::Identity Station::identity() const {
  return {reinterpret_cast<char*>(arena->local), health.mailbox(), member.rank(), member.size()};
}

backend::Kernel Station::load(const std::string& source, const char* kernel_name, const group::Call& call) {
  return load_together(member, call, accelerator, source, kernel_name);
}

void Station::check() {
  health.poll();
  member.check();
}

}  // namespace peerloom::execute
