#include "ops/limits.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <fstream>

#include "base/names.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20;

/// Enough to fill NVLink, and few enough that eight groups fit on a GPU at once.
constexpr int blocks_between_gpus = 32;
/// Each block's piece is a message of its own, and few blocks keep a network busy.
constexpr int blocks_across_hosts = 8;

struct Profile {
  Backend backend;
  Heap heap;
  std::uint64_t machine;
  std::uint64_t process;
  backend::Device::Identity device;
  bool gpu;
  /// How many of a kernel's blocks, and how many ranks of a process, the device runs at once.
  int blocks;
  int queues;
  std::optional<std::size_t> staging_bytes;
  std::optional<int> max_blocks;
  bool crowded;
  cpu_set_t cores;

  bool shares_device(const Profile& other) const {
    return machine == other.machine && device == other.device;
  }
};

/// Whether the ranks of any machine outnumber the cores that they may run on.
bool is_crowded(const std::vector<Profile>& all) {
  return std::ranges::any_of(all, [&](const Profile& one) {
    cpu_set_t cores{};
    for (const Profile& other : all) {
      if (other.machine == one.machine) CPU_OR(&cores, &cores, &other.cores);
    }
    return one.crowded || CPU_COUNT(&cores) < std::ranges::count(all, one.machine, &Profile::machine);
  });
}

Profile profile_of(const Settings& settings, backend::Device& device, bool crowded) {
  const backend::Accelerator* accelerator = device.accelerator();
  const backend::Concurrency concurrency = accelerator != nullptr
                                               ? accelerator->concurrency()
                                               : backend::Concurrency{.threads = false, .queues = max_ranks};
  Profile profile{.backend = settings.backend,
                  .heap = settings.heap,
                  .machine = machine_token(),
                  .process = process_token(),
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
    if (all[rank].heap != all.front().heap) {
      member.fail_and_raise({group::Failure::Kind::mismatch,
                             fmt::format("ranks disagree on the heap: rank 0 has {}, but rank {} has {}",
                                         name_of(all.front().heap), rank, name_of(all[rank].heap))});
    }
    if (all[rank].gpu != all.front().gpu) {
      member.fail_and_raise(
          {group::Failure::Kind::mismatch,
           fmt::format("of rank 0 and rank {}, one is on a GPU and the other on the CPU", rank)});
    }
    int threads = 0;
    for (std::size_t peer = 0; peer < all.size(); ++peer) {
      if (all[peer].shares_device(all[rank]) && all[peer].process == all[rank].process) ++threads;
    }
    // Across hosts, a rank on a GPU has a second queue, for what comes from the network.
    if (const int most = all[rank].queues / (all[rank].gpu && member.spans_hosts() ? 2 : 1); threads > most) {
      throw InvalidArgument(
          fmt::format("at most {} rank{} of one process can share a {} device, not {}: more would wait for "
                      "each other for ever",
                      most, most == 1 ? "" : "s", name_of(all[rank].backend), threads));
    }
  }
}

}  // namespace

std::uint64_t machine_token() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  return std::hash<std::string>()(boot);
}

Limits agree_on_limits(group::Member& member, backend::Device& device, bool crowded) {
  const std::vector<Profile> all =
      member.gather({.kind = group::Call::Kind::start}, profile_of(member.settings(), device, crowded));
  check_placement(member, all);

  // A CPU's staging should stay in its caches.
  const std::size_t usual_staging = all.front().gpu        ? 32 * mib
                                    : member.spans_hosts() ? 8 * mib
                                                           : std::clamp(all.size() * mib / 2, mib, 8 * mib);
  Limits limits{.staging_bytes = ~std::size_t{0}, .max_blocks = all.front().blocks};
  for (const Profile& profile : all) {
    const auto sharing = static_cast<int>(
        std::ranges::count_if(all, [&](const Profile& other) { return other.shares_device(profile); }));
    const int fair_share = std::max(profile.blocks / sharing, 1);
    const int usual_blocks = member.spans_hosts()       ? blocks_across_hosts
                             : sharing == member.size() ? fair_share
                                                        : blocks_between_gpus;
    limits.max_blocks = std::min({limits.max_blocks, fair_share, profile.max_blocks.value_or(usual_blocks)});
    limits.staging_bytes = std::min(limits.staging_bytes, profile.staging_bytes.value_or(usual_staging));
    limits.ranks_per_device = std::max(limits.ranks_per_device, sharing);
  }
  limits.crowded = is_crowded(all);
  return limits;
}

}  // namespace peerloom::ops
