#include "execute/device/routine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/emit.hpp"
#include "execute/device/packet_order.hpp"
#include "plan/fold.hpp"

namespace peerloom::execute {
namespace {

using detail::u32;

constexpr std::size_t most_packet_threads = detail::most_packet_threads;
/// Across hosts each replica sends messages of its own, which should not be short.
constexpr std::size_t network_grain = 126 << 10;
constexpr std::size_t warp = detail::warp_threads;

/// Blocks wait for each other, so no more may be launched than can run at once.
plan::Plan folded(const Station& station, const plan::Plan& plan) {
  return plan::fold(plan, static_cast<int>(station.blocks));
}

/// How a plan's calls are spread over blocks and threads.
class Geometry {
 public:
  Geometry(const Station& station, const plan::Plan& plan)
      : workers_(static_cast<std::size_t>(plan.workers)),
        threads_(static_cast<std::size_t>(threads_for(plan))),
        header_threads_(plan.packet_chunks != 0 && plan.threads == 0 ? round_up(plan.steps.size(), warp) : 0),
        footprint_(with_packets_by_sender(plan)),
        room_(room_for(station, plan)),
        cut_(cut_message(footprint_, 0, room_)) {}

  const Cut& cut_for(std::size_t block_bytes) {
    if (block_bytes != cut_.block_bytes) cut_ = cut_message(footprint_, block_bytes, room_);
    return cut_;
  }

  backend::Grid grid() const {
    // A small block starts sooner.
    const std::size_t needed = round_up(cut_.piece / detail::packet_payload, warp) + header_threads_;
    return {static_cast<int>(cut_.replicas * workers_),
            static_cast<int>(header_threads_ != 0 ? std::min(needed, most_packet_threads) : threads_)};
  }

 private:
  Room room_for(const Station& station, const plan::Plan& plan) const {
    std::size_t replicas = detail::arena::flag_count / static_cast<std::size_t>(std::max(plan.flags, 1));
    if (replicas == 0) {
      throw InvalidArgument(fmt::format("the plan has {} flags a rank, and a device has room for {}",
                                        plan.flags, detail::arena::flag_count));
    }
    replicas = std::min(replicas, station.blocks / workers_);
    if (plan.replicas != 0) replicas = std::min(replicas, static_cast<std::size_t>(plan.replicas));
    const std::size_t one_access_each =
        plan.packet_chunks != 0 ? (threads_ - header_threads_) * detail::packet_payload : threads_ * 16;
    // About half of a pipeline's slots hold data at any time. In whole accesses, no pass has idle threads.
    const std::size_t cached_piece =
        round_down(2 * station.cached_bytes / replicas / std::max<std::size_t>(footprint_.scratch_chunks, 1),
                   one_access_each);
    return {.scratch_bytes = station.scratch_bytes,
            .packet_bytes = detail::arena::packet_area / detail::packet_bytes * detail::packet_payload,
            .replicas = replicas,
            .grain = plan.replicas != 0   ? piece_unit
                     : plan.hosts.empty() ? one_access_each
                                          : network_grain,
            .staged_piece = plan.hosts.empty()
                                ? std::clamp<std::size_t>(cached_piece, one_access_each, 64 << 10)
                                : 252 << 10};
  }

  std::size_t workers_;
  std::size_t threads_;
  /// Where the message's size chooses the threads: whole warps for the headers, after those that move
  /// packets.
  std::size_t header_threads_;
  Footprint footprint_;
  Room room_;
  Cut cut_;
};

class KernelRoutine final : public Routine {
 public:
  KernelRoutine(Station& station, const Geometry& geometry, const std::string& source,
                const group::Call& call)
      : station_(station),
        ranks_(static_cast<std::size_t>(station.member.size())),
        geometry_(geometry),
        kernel_(station.load(source, plan_kernel_name, call)) {
    parameter_.launch.self = station.identity();
    parameter_.launch.scratch_bytes = station.scratch_bytes;
    parameter_.launch.counters = static_cast<u32>(station.blocks);
    for (std::size_t peer = 0; peer < ranks_; ++peer) {
      parameter_.addresses[peer] = reinterpret_cast<char*>(station.arena->peers[peer]);
    }
  }

  void run(const Work& work) override {
    // No rank knows how long its peers' blocks are, so all launch as for a long message.
    const Cut& cut = geometry_.cut_for(work.blocks != nullptr ? std::size_t{1} << 40 : work.block_bytes);
    bind(work, cut);
    if (work.blocks != nullptr) bind_blocks(work, *work.blocks);
    station_.enqueue(work.stream, Lane::Order::collective, [&](Stream stream, bool captured) {
      if (captured) station_.member.note_capture();
      station_.member.begin(work.call);
      for (std::size_t call = 0; call < cut.calls; ++call) {
        parameter_.launch.begin = call * cut.span();
        station_.launch(kernel_, geometry_.grid(), &parameter_, stream);
      }
    });
  }

 private:
  void bind(const Work& work, const Cut& cut) {
    detail::Launch& launch = parameter_.launch;
    std::ranges::copy(work.call.words(), launch.call);
    launch.input = reinterpret_cast<char*>(work.input);
    launch.output = reinterpret_cast<char*>(work.output);
    launch.block_bytes = cut.block_bytes;
    launch.chunk_bytes = cut.chunk_bytes;
    launch.factor = work.factor;
    launch.factor_at = static_cast<const char*>(work.factor_at);
    launch.piece = static_cast<u32>(cut.piece);
    launch.rounds = static_cast<u32>(cut.rounds);
    expose(launch.input, work.input_at, &parameter_.addresses[ranks_]);
    expose(launch.output, work.output_at, &parameter_.addresses[2 * ranks_]);
  }

  /// A buffer with no location is empty, or no peer touches it.
  void expose(char* own, const group::Location& location, char** by_rank) const {
    for (std::size_t peer = 0; location && peer < ranks_; ++peer)
      by_rank[peer] = std::bit_cast<char*>(location.seen_by(static_cast<int>(peer)));
    by_rank[station_.member.rank()] = own;
  }

  void bind_blocks(const Work& work, const Blocks& blocks) {
    parameter_.launch.block_bytes = blocks.longest();
    parameter_.launch.rounds = blocks.needs_staging ? 1 : 0;
    char** next = &parameter_.addresses[3 * ranks_];
    for (const std::size_t start : blocks.output) *next++ = reinterpret_cast<char*>(work.output + start);
    for (const std::size_t start : blocks.input) *next++ = reinterpret_cast<char*>(work.input + start);
  }

  Station& station_;
  std::size_t ranks_;
  Geometry geometry_;
  backend::Kernel kernel_;
  /// The kernel takes as much of this as its plan needs.
  detail::Arguments<5 * max_ranks + 2> parameter_{};
};

}  // namespace

void check_fit(const Station& station, const plan::Plan& plan) {
  const Geometry fitted(station, folded(station, plan));
}

std::unique_ptr<Routine> make_device_routine(Station& station, const plan::Plan& plan,
                                             const group::Call& call) {
  const plan::Plan fitted = folded(station, plan);
  const int rank = station.member.rank();
  return std::make_unique<KernelRoutine>(station, Geometry(station, fitted),
                                         call.kind == group::Call::Kind::scaled
                                             ? emit_scaled_kernel(fitted, rank, call.type)
                                             : emit_kernel(fitted, rank, call.type, call.op),
                                         call);
}

std::unique_ptr<Routine> make_device_routine(Station& station, const UnevenPlans& plans,
                                             const group::Call& call) {
  plan::Plan staged = plans.staged;
  staged.flags = std::max(staged.flags, plans.direct.flags);
  return std::make_unique<KernelRoutine>(
      station, Geometry(station, staged),
      emit_uneven_kernel(staged, plans.direct, station.member.rank(), call.type), call);
}

}  // namespace peerloom::execute
