#include "execute/device/routine.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/emit.hpp"
#include "execute/device/packet_order.hpp"

namespace peerloom::execute {
namespace {

using device::u32;

constexpr std::size_t most_threads = device::most_threads;
constexpr std::size_t most_packet_threads = device::most_packet_threads;
constexpr std::size_t warp = device::warp_threads;

/// Blocks wait for each other, so no more may be launched than can run at once.
plan::Plan folded(plan::Plan plan, std::size_t blocks) {
  plan.workers = std::min(plan.workers, static_cast<int>(blocks));
  for (auto& steps : plan.steps) {
    for (plan::Step& step : steps) step.worker %= plan.workers;
  }
  return plan;
}

class KernelRoutine final : public Routine {
 public:
  KernelRoutine(Station& station, const plan::Plan& plan, const group::Call& call)
      : station_(station),
        ranks_(plan.steps.size()),
        workers_(static_cast<std::size_t>(plan.workers)),
        direct_(is_direct(plan)),
        footprint_(with_packets_by_sender(plan)),
        room_(room_for(plan)),
        cut_(cut_message(footprint_, 0, room_)),
        kernel_(station.load(emit_kernel(plan, station.member.rank(), call.type, call.op), plan_kernel_name,
                             call)) {
    parameter_.launch.self = station.identity();
    parameter_.launch.scratch_bytes = station.scratch_bytes;
    parameter_.launch.counters = static_cast<u32>(station.blocks);
    for (std::size_t peer = 0; peer < ranks_; ++peer) {
      parameter_.addresses[peer] = reinterpret_cast<char*>(station.arena->peers[peer]);
    }
  }

  void run(const Work& work) override {
    if (work.block_bytes != cut_.block_bytes) cut_ = cut_message(footprint_, work.block_bytes, room_);
    bind(work);
    const backend::Grid grid{static_cast<int>(cut_.replicas * workers_), static_cast<int>(threads())};
    station_.enqueue(work.stream, Lane::Order::collective, [&](Stream stream, bool captured) {
      if (captured) station_.member.note_capture();
      station_.member.begin(work.call);
      for (std::size_t call = 0; call < cut_.calls; ++call) {
        parameter_.launch.begin = call * cut_.span();
        station_.accelerator.launch(kernel_, grid, &parameter_, stream);
      }
    });
  }

 private:
  /// Whole warps for the headers, after those that move packets.
  std::size_t header_threads() const { return round_up(ranks_, warp); }

  Room room_for(const plan::Plan& plan) const {
    const std::size_t by_flags =
        device::arena::flag_count / static_cast<std::size_t>(std::max(plan.flags, 1));
    if (by_flags == 0) throw InvalidArgument("the plan has more flags than a device has room for");
    const std::size_t one_packet_each = (most_packet_threads - header_threads()) * device::packet_payload;
    return {.scratch_bytes = station_.scratch_bytes,
            .packet_bytes = device::arena::packet_area / device::packet_bytes * device::packet_payload,
            .replicas = std::min(station_.blocks / workers_, by_flags),
            .grain = plan.packet_chunks != 0 ? one_packet_each : most_threads * 16,
            .staged_piece = std::size_t{64} << 10};
  }

  /// A small block starts sooner.
  std::size_t threads() const {
    if (footprint_.packet_chunks == 0) return most_threads;
    return std::min(round_up(cut_.piece / device::packet_payload, warp) + header_threads(),
                    most_packet_threads);
  }

  void bind(const Work& work) {
    device::Launch& launch = parameter_.launch;
    std::ranges::copy(work.call.words(), launch.call);
    launch.input = reinterpret_cast<char*>(work.input);
    launch.output = reinterpret_cast<char*>(work.output);
    launch.block_bytes = cut_.block_bytes;
    launch.chunk_bytes = cut_.chunk_bytes;
    launch.piece = static_cast<u32>(cut_.piece);
    launch.rounds = static_cast<u32>(cut_.rounds);
    // An empty message may be anywhere, since nothing of it is touched.
    for (std::size_t peer = 0; direct_ && work.input_at && peer < ranks_; ++peer) {
      parameter_.addresses[ranks_ + peer] =
          std::bit_cast<char*>(work.input_at.seen_by(static_cast<int>(peer)));
      parameter_.addresses[2 * ranks_ + peer] =
          std::bit_cast<char*>(work.output_at.seen_by(static_cast<int>(peer)));
    }
  }

  Station& station_;
  std::size_t ranks_;
  std::size_t workers_;
  bool direct_;
  Footprint footprint_;
  Room room_;
  Cut cut_;
  backend::Kernel kernel_;
  /// The kernel takes as much of this as its plan needs.
  device::Arguments<3 * max_ranks> parameter_{};
};

}  // namespace

std::unique_ptr<Routine> make_device_routine(Station& station, const plan::Plan& plan,
                                             const group::Call& call) {
  return std::make_unique<KernelRoutine>(station, folded(plan, station.blocks), call);
}

}  // namespace peerloom::execute
