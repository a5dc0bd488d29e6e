#include "ops/fused/norm_kernels.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/names.hpp"
#include "peerloom/device/detail/fused_layout.hpp"

namespace peerloom::ops::fused {
namespace {

using detail::u32;

constexpr const char* frame = R"(#include "peerloom/device/detail/{}.hpp"

using namespace peerloom::detail;

PEERLOOM_KERNEL({})
void {}(PEERLOOM_PARAMETER gemm::{} norm) {{ gemm::{}; }}
)";

detail::gemm::Norm parameter_of(const RmsNorm& norm) {
  return {static_cast<char*>(norm.output.data),       static_cast<char*>(norm.residual.data),
          static_cast<const char*>(norm.weight.data), static_cast<u32>(norm.input.count / norm.weight.count),
          static_cast<u32>(norm.weight.count),        norm.epsilon};
}

/// What a rank's arena must hold: every row twice, in slices of whole accesses.
std::size_t room_for(const RmsNorm& norm, const group::Member& member) {
  return 2 * parameter_of(norm).rows *
         round_up(norm.weight.bytes(), 16 * static_cast<std::size_t>(member.size()));
}

/// Packets spare two fences, and take twice the bytes.
constexpr std::size_t most_packet_room = 1 << 20;
/// Beyond this a launch is nothing, and a plan's pipeline does better.
constexpr std::size_t most_room = 4 << 20;

int threads_for(bool packets) { return packets ? detail::gemm::packet_norm_threads : detail::most_threads; }

}  // namespace

std::string norm_source(DataType type) {
  return fmt::format(frame, "rms_norm", threads_for(false), norm_kernel_name, "Norm",
                     fmt::format("normalise<{}>(norm)", name_of(type)));
}

std::string reducing_norm_source(DataType type, int ranks, bool packets) {
  return fmt::format(frame, "reducing_norm", threads_for(packets), norm_kernel_name,
                     fmt::format("ReducingNorm<{}>", ranks),
                     fmt::format("reduce_and_normalise<{}, {}, {}>(norm)", name_of(type), ranks, packets));
}

bool NormKernels::can_reduce(const RmsNorm& norm) const {
  return !station_.member.spans_hosts() &&
         room_for(norm, station_.member) <= std::min(most_room, station_.scratch_bytes);
}

void NormKernels::reduce_and_normalise(const RmsNorm& norm, const group::Call& call,
                                       std::optional<Stream> stream) {
  group::Member& member = station_.member;
  const bool packets = room_for(norm, member) <= most_packet_room;
  backend::Kernel& kernel = reducing_.at(static_cast<std::size_t>(call.type)).at(packets ? 1 : 0);
  if (kernel.native == nullptr)
    kernel = station_.load(reducing_norm_source(call.type, member.size(), packets), norm_kernel_name, call);

  detail::gemm::ReducingNorm<max_ranks> parameter{{}, parameter_of(norm), {}};
  detail::Launch& launch = parameter.launch;
  launch.self = station_.identity();
  std::ranges::copy(call.words(), launch.call);
  launch.input = static_cast<char*>(const_cast<void*>(norm.input.data));
  launch.scratch_bytes = station_.scratch_bytes;
  launch.counters = static_cast<u32>(station_.blocks);
  for (std::size_t peer = 0; std::cmp_less(peer, member.size()); ++peer)
    parameter.arenas[peer] = reinterpret_cast<char*>(station_.arena->peers[peer]);
  // With one access a thread, they get packets on their way sooner than a row's own block could.
  const std::size_t helpers = packets ? norm.input.bytes() / 16 / detail::gemm::packet_norm_threads : 0;
  const std::size_t most = std::min<std::size_t>(station_.blocks, detail::arena::flag_count / max_ranks);
  const auto blocks = static_cast<int>(std::clamp(parameter.norm.rows + helpers, std::size_t{1}, most));
  station_.enqueue(stream, execute::Lane::Order::collective, [&](Stream queue, bool captured) {
    if (captured) member.note_capture();
    member.begin(call);
    station_.launch(kernel, {blocks, threads_for(packets)}, &parameter, queue);
  });
}

void NormKernels::load(const group::Call& call) {
  backend::Kernel& kernel = plain_.at(static_cast<std::size_t>(call.type));
  if (kernel.native == nullptr) kernel = station_.load(norm_source(call.type), norm_kernel_name, call);
}

void NormKernels::normalise(const RmsNorm& norm, Stream stream) {
  const detail::gemm::Norm parameter = parameter_of(norm);
  if (parameter.rows == 0) return;
  station_.enqueue(stream, execute::Lane::Order::stream, [&](Stream queue, bool /*captured*/) {
    station_.launch(plain_.at(static_cast<std::size_t>(norm.input.type)),
                    {static_cast<int>(parameter.rows), threads_for(false)}, &parameter, queue);
  });
}

}  // namespace peerloom::ops::fused
