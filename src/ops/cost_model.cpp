#include "ops/cost_model.hpp"

#include <cmath>

namespace peerloom::ops {
namespace {

/// More takes several launches.
constexpr double most_packet_mib = 2;

/// In microseconds, and in microseconds per MiB.
struct Prices {
  double packet_trip;
  double header_trip;
  /// Data, a fence, and then a flag.
  double signal_trip;
  /// To pack and unpack it.
  double packet_byte;
  double remote_byte;
  double accessed_byte;
  /// What a plan pays once for having signals at all.
  double first_signal = 0;
};

Prices prices_of(const Setting& setting) {
  // When ranks take turns on a core, a wait costs a turn.
  if (!setting.on_gpu && setting.crowded) return {3.8, 3.8, 4, 80, 40, 12};
  if (!setting.on_gpu) return {0.09, 0.09, 0.14, 80, 40, 12};
  const double sharing = setting.ranks_per_device;
  // Fitted on an H200, at the sizes where the choice changes. Those fit its cache.
  if (setting.ranks_per_device == setting.ranks)
    return {2.2, 0.6, 2.2, 4 + 0.6 * sharing, 0, 0.2 + 0.06 * sharing, 2.4};
  // Not measured: four fifths of the 450 GB/s each way of an H100's NVLink, a fence that waits for a round
  // trip, and 4.2 TB/s of memory.
  return {1.8, 3.5, 3.5, 1.5 * sharing, 2.9 * sharing, 0.25 * sharing};
}

}  // namespace

std::vector<Demands> default_candidates(Collective collective, const Setting& setting) {
  const double ranks = setting.ranks;
  const double peers = ranks - 1;
  if (collective == Collective::all_reduce) {
    const double twice = 2 * peers / ranks;
    std::vector<Demands> all{
        {.algorithm = "one_shot_packets", .packets = true, .remote_bytes = peers},
        {.algorithm = "one_shot", .remote_bytes = peers, .accessed_bytes = 3 + ranks},
        {.algorithm = "two_shot_staged", .trips = 2, .remote_bytes = twice, .accessed_bytes = 2 + 2 * twice},
        {.algorithm = "two_shot_direct", .direct = true, .remote_bytes = twice, .accessed_bytes = 2}};
    // On a CPU packets are dear, and a shared sum's slot must be taken back from all its readers' caches.
    if (!setting.on_gpu) return all;
    all.push_back({.algorithm = "two_shot_packets", .packets = true, .trips = 2, .remote_bytes = twice});
    if (setting.ranks > 2) {
      all.push_back({.algorithm = "two_shot_shared",
                     .trips = 2,
                     .remote_bytes = twice,
                     .accessed_bytes = 2 + (3 * peers + 1) / ranks});
    }
    return all;
  }
  // In these two the root's peers share its work, at the price of a second trip.
  const bool shared = collective == Collective::broadcast || collective == Collective::reduce;
  const double remote = shared ? 1 : peers;
  return {{.algorithm = "one_shot_packets", .packets = true, .remote_bytes = peers},
          {.algorithm = "staged",
           .trips = shared ? 2 : 1,
           .remote_bytes = remote,
           .accessed_bytes = 4 * remote + 2},
          {.algorithm = "direct",
           .direct = true,
           .trips = shared ? 2 : 1,
           .remote_bytes = remote,
           .accessed_bytes = remote + 2}};
}

double estimate(const Demands& demands, const Setting& setting, std::size_t block_bytes) {
  const Prices prices = prices_of(setting);
  const double mib = static_cast<double>(block_bytes) / (1 << 20);
  if (demands.packets) {
    const double payload = mib * demands.remote_bytes;
    if (payload > most_packet_mib) return HUGE_VAL;
    // They double the bytes, and are not pipelined, so each trip waits for all.
    return demands.trips * (prices.packet_trip + payload * prices.packet_byte) +
           2 * payload * prices.remote_byte;
  }
  return prices.first_signal + (demands.direct ? prices.header_trip : 0) +
         demands.trips * prices.signal_trip +
         mib * (demands.remote_bytes * prices.remote_byte + demands.accessed_bytes * prices.accessed_byte);
}

}  // namespace peerloom::ops
