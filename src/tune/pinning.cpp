#include "tune/pinning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "ops/limits.hpp"
#include "tune/line_up.hpp"

namespace peerloom::tune {
namespace {

/// Names a core by the first of its hardware threads.
int read_core(int cpu) {
  std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
  int first = 0;
  return siblings >> first ? first : cpu;
}

}  // namespace

std::optional<int> assign_cpu(std::span<const Allowance> allowed, std::size_t rank,
                              const std::function<int(int)>& core_of) {
  std::vector<int> cpus;
  std::set<int> taken_cores;
  std::optional<int> own;
  for (const Allowance& one : allowed) {
    if (one.machine != allowed[rank].machine) continue;
    int choice = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &one.cpus) || std::ranges::count(cpus, cpu) != 0) continue;
      const bool whole_core = taken_cores.insert(core_of(cpu)).second;
      if (whole_core || choice < 0) choice = cpu;
      if (whole_core) break;
    }
    if (choice < 0) return std::nullopt;
    cpus.push_back(choice);
    if (&one == &allowed[rank]) own = choice;
  }
  return own;
}

Pinning::Pinning(ops::Engine& engine) {
  if (backend::is_gpu(engine.device())) return;
  // A rank whose set stays empty is assigned nothing, and then no rank of its machine is pinned.
  if (engine.crowded() || sched_getaffinity(0, sizeof before_, &before_) != 0) CPU_ZERO(&before_);
  const std::vector<Allowance> allowed = gather(engine, Allowance{ops::machine_token(), before_});
  if (const auto cpu = assign_cpu(allowed, static_cast<std::size_t>(engine.rank()), read_core)) {
    cpu_set_t own{};
    CPU_SET(*cpu, &own);
    pinned_ = sched_setaffinity(0, sizeof own, &own) == 0;
  }
  all_pinned_ = std::ranges::min(gather(engine, static_cast<int>(pinned_))) != 0;
}

Pinning::~Pinning() {
  if (pinned_) sched_setaffinity(0, sizeof before_, &before_);
}

}  // namespace peerloom::tune
