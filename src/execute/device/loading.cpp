#include "execute/device/loading.hpp"

#include <fmt/core.h>

#include <thread>

#include "base/names.hpp"
#include "execute/device/lane.hpp"
#include "group/wait.hpp"
#include "kernel/cache.hpp"
#include "kernel/source.hpp"

namespace peerloom::execute {
namespace {

constexpr std::chrono::microseconds pause{500};

}  // namespace

kernel::Gate gate_with_timeout(std::chrono::nanoseconds timeout) {
  using Clock = std::chrono::steady_clock;
  return [timeout, waited = Clock::duration()](backend::Accelerator& device,
                                               const std::function<void()>& load) mutable {
    const Clock::time_point start = Clock::now();
    if (Lane::try_load(device, load)) return;
    std::this_thread::sleep_for(pause);
    waited += Clock::now() - start;
    if (waited < timeout) return;
    throw Error(fmt::format(
        "a group kept {} device {} busy for {:g} s, so no kernel could be loaded there: ranks load with "
        "Group::load",
        name_of(device.backend()), device.index(), std::chrono::duration<double>(timeout).count()));
  };
}

kernel::Bundle load_together(group::Member& member, const group::Call& call,
                             const std::function<kernel::Bundle(const kernel::Gate&)>& load) {
  // Logged first, so that a peer that has launched another call is found out while this rank waits to load.
  member.begin(call);
  group::Wait wait(member, {.kind = group::Awaited::Kind::quiet_device});
  const kernel::Gate gate = [&](backend::Accelerator& device, const std::function<void()>& action) {
    if (Lane::try_load(device, action)) return;
    std::this_thread::sleep_for(pause);
    wait.examine();
  };
  kernel::Bundle bundle{};
  group::Failure failure;
  try {
    bundle = load(gate);
  } catch (const CompileError&) {
    // The peers get as much of the log as the board has room for, and this rank all of it.
    member.gather(call, group::Failure::caught(member.rank()));
    throw;
  } catch (...) {
    failure = group::Failure::caught(member.rank());
  }
  member.agree(call, failure);
  return bundle;
}

backend::Kernel load_together(group::Member& member, const group::Call& call, backend::Accelerator& device,
                              const std::string& source, const char* kernel_name) {
  const kernel::Bundle bundle = load_together(member, call, [&](const kernel::Gate& gate) {
    return kernel::Cache::of(device.backend())
        .build(kernel::library_source(device.backend(), kernel_name, source), {device.index()},
               member.settings(), gate);
  });
  return bundle.entry(kernel_name, device.index()).kernel;
}

}  // namespace peerloom::execute
