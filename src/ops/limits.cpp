#include "ops/limits.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "base/names.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20;

/// Enough to fill NVLink, and few enough that eight groups fit on a GPU at once.
constexpr int blocks_between_gpus = 32;

struct Profile {
  Backend backend;
  backend::Device::Identity device;
  bool gpu;
  /// How many of a kernel's blocks, and how many ranks of a process, the device runs at once.
  int blocks;
  int queues;
  std::optional<std::size_t> staging_bytes;
  std::optional<int> max_blocks;
  bool crowded;
  cpu_set_t cores;
};

Profile profile_of(const Settings& settings, backend::Device& device, bool crowded) {
  const backend::Accelerator* accelerator = device.accelerator();
  const backend::Concurrency concurrency = accelerator != nullptr
                                               ? accelerator->concurrency()
                                               : backend::Concurrency{.threads = false, .queues = max_ranks};
  Profile profile{.backend = settings.backend,
                  .device = device.identity(),
                  .gpu = backend::is_gpu(device),
                  .blocks = concurrency.threads ? accelerator->compute_units() : 1,
                  .queues = concurrency.queues,
                  .staging_bytes = settings.staging_bytes,
                  .max_blocks = settings.max_blocks,
                  .crowded = crowded,
                  .cores = {}};
  // It fails only on a machine with more cores than the set can hold.
  if (::sched_getaffinity(0, sizeof profile.cores, &profile.cores) != 0) {
    std::memset(&profile.cores, 0xff, sizeof profile.cores);
  }
  return profile;
}

void check_placement(group::Member& member, const std::vector<Profile>& all) {
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].backend != all.front().backend) {
      member.fail_and_raise({group::Failure::Kind::mismatch,
                             fmt::format("ranks disagree on the backend: rank 0 has {}, but rank {} has {}",
                                         name_of(all.front().backend), rank, name_of(all[rank].backend))});
    }
    if (all[rank].gpu != all.front().gpu) {
      member.fail_and_raise(
          {group::Failure::Kind::mismatch,
           fmt::format("of rank 0 and rank {}, one is on a GPU and the other on the CPU", rank)});
    }
    const auto process = [&](std::size_t of) { return member.board().seat(static_cast<int>(of)).process; };
    int threads = 0;
    for (std::size_t peer = 0; peer < all.size(); ++peer) {
      if (all[peer].device == all[rank].device && process(peer) == process(rank)) ++threads;
    }
    if (const int most = all[rank].queues; threads > most) {
      throw InvalidArgument(
          fmt::format("at most {} rank{} of one process can share a {} device, not {}: more would wait for "
                      "each other for ever",
                      most, most == 1 ? "" : "s", name_of(all[rank].backend), threads));
    }
  }
}

}  // namespace

Limits agree_on_limits(group::Member& member, backend::Device& device, bool crowded) {
  const std::vector<Profile> all =
      member.gather({.kind = group::Call::Kind::start}, profile_of(member.settings(), device, crowded));
  check_placement(member, all);

  // A CPU's staging should stay in its caches.
  const std::size_t usual_staging =
      all.front().gpu ? 32 * mib : std::clamp(all.size() * mib / 2, mib, 8 * mib);
  Limits limits{.staging_bytes = ~std::size_t{0}, .max_blocks = all.front().blocks};
  cpu_set_t cores{};
  for (const Profile& profile : all) {
    const auto sharing = static_cast<int>(std::ranges::count(all, profile.device, &Profile::device));
    const int fair_share = std::max(profile.blocks / sharing, 1);
    const int usual_blocks = sharing == member.size() ? fair_share : blocks_between_gpus;
    limits.max_blocks = std::min({limits.max_blocks, fair_share, profile.max_blocks.value_or(usual_blocks)});
    limits.staging_bytes = std::min(limits.staging_bytes, profile.staging_bytes.value_or(usual_staging));
    limits.ranks_per_device = std::max(limits.ranks_per_device, sharing);
    limits.crowded = limits.crowded || profile.crowded;
    CPU_OR(&cores, &cores, &profile.cores);
  }
  limits.crowded = limits.crowded || CPU_COUNT(&cores) < member.size();
  return limits;
}

}  // namespace peerloom::ops
