#include "group/shmem/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <map>
#include <thread>

#include "backend/cuda/driver.hpp"
#include "base/text.hpp"
#include "group/environment.hpp"
#include "group/invitation.hpp"
#include "group/thread.hpp"
#include "group/wait.hpp"

namespace peerloom::group::shmem {
namespace {

namespace cuda = backend::cuda;
using Clock = std::chrono::steady_clock;

constexpr Call start_call{.kind = Call::Kind::start};

/// The context that the CUDA backend has for the GPU, and has retained for good.
cuda::Handle context_of(int index) {
  int device = 0;
  cuda::Handle context = nullptr;
  cuda::driver().device_get(&device, index);
  cuda::driver().retain_primary_context(&context, device);
  return context;
}

/// A library that the launcher informs waits for every process of the job.
void check_whole_job(const Api& api, int ranks) {
  Launch launch;
  try {
    launch = read_launch();
  } catch (const InvalidArgument&) {
    return;  // The library may know this launcher.
  }
  if (launch.size == ranks) return;
  if (launch.launcher.empty()) {
    throw InvalidArgument(
        fmt::format("{} needs a launcher, such as oshrun, to start {} PEs", api.name, ranks));
  }
  throw InvalidArgument(fmt::format(
      "only a group of all {} processes of the job can start {}, and this one has {}: make such a "
      "group first",
      launch.size, api.name, ranks));
}

}  // namespace

Session& Session::of(Heap heap) {
  static std::mutex mutex;
  // Never destroyed: the last use is at exit.
  static auto& sessions = *new std::map<Heap, std::unique_ptr<Session>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Session>& session = sessions[heap];
  if (!session) session.reset(new Session(load(heap)));
  return *session;
}

std::shared_ptr<void> Session::take_turn(Member& member, const Call& call) {
  enum class Try : std::uint8_t { taken, busy, overdue };
  const Clock::time_point deadline = Clock::now() + member.timeout();
  for (;;) {
    std::shared_ptr<void> turn;
    if (!taken_.exchange(true)) turn = {this, [](Session* session) { session->taken_.store(false); }};
    const std::vector<Try> tries = member.gather(call, turn                      ? Try::taken
                                                       : Clock::now() < deadline ? Try::busy
                                                                                 : Try::overdue);
    const auto worst = std::ranges::max_element(tries);
    if (*worst == Try::taken) return turn;
    if (*worst == Try::overdue) {
      member.fail_and_raise({Failure::Kind::timeout,
                             fmt::format("timed out: another group of rank {} is in a collective call of {}",
                                         worst - tries.begin(), api_.name)});
    }
    // Two groups may each have the turn of some PEs, so both give way, for times that differ.
    turn.reset();
    std::uint8_t pause = 0;
    randomize(std::as_writable_bytes(std::span(&pause, 1)));
    std::this_thread::sleep_for(std::chrono::microseconds(16 * pause));
  }
}

Phase Session::phase() const {
  if (birthplace_.forked()) throw Error(fmt::format("a forked child cannot use its parent's {}", api_.name));
  if (stuck_) {
    throw Unavailable(
        fmt::format("{} is unusable, since a group failed during one of its collective calls", api_.name));
  }
  const Phase phase = api_.phase();
  if (phase == Phase::ended || (phase == Phase::fresh && device_ >= 0))
    throw Unavailable(fmt::format("the program has finalised {}", api_.name));
  return phase;
}

void Session::check_running() const { std::ignore = phase(); }

/// A PE has one device. NVSHMEM's is the one that is current where the program calls it.
void Session::check_device(const backend::Device& device) const {
  bool elsewhere = device_ >= 0 && device_ != device.index();
  if (device_ < 0 && device.backend() == Backend::cuda && phase() == Phase::running) {
    cuda::Handle current = nullptr;
    cuda::driver().current_context(&current);
    elsewhere = current != nullptr && current != context_of(device.index());
  }
  if (!elsewhere) return;
  throw InvalidArgument(
      fmt::format("{} does not run on this rank's device, number {}: set Options::device to the PE's",
                  api_.name, device.index()));
}

void Session::start(Member& member, backend::Device& device) {
  bool running = false;
  member.agree(start_call, attempt(member.rank(), [&] {
                 running = phase() == Phase::running;
                 check_device(device);
               }));
  std::vector<int> late;
  const std::vector<int> all = member.gather(start_call, static_cast<int>(running));
  for (int rank = 0; rank < member.size(); ++rank) {
    if (all[static_cast<std::size_t>(rank)] == 0) late.push_back(rank);
  }
  if (!late.empty() && late.size() != all.size()) {
    throw InvalidArgument(fmt::format("the program has initialised {} on some ranks, but not on {}",
                                      api_.name, format_ranks(late)));
  }
  if (!running) start_library(member, device);
  device_ = device.index();
}

void Session::start_library(Member& member, backend::Device& device) {
  nvidia::UniqueId id;
  member.agree(start_call, attempt(member.rank(), [&] {
                 if (!api_.make_id) {
                   check_whole_job(api_, member.size());
                 } else if (member.rank() == 0) {
                   id = api_.make_id(!member.spans_hosts());
                 }
               }));
  id = member.gather(start_call, id).front();
  run(member, device, [this, id, rank = member.rank(), size = member.size()] { api_.start(id, rank, size); });

  settings_ = member.settings();
  settings_.on_failure = nullptr;
  if (const std::optional<Invitation> invitation = Invitation::split(member, 0, 0))
    everyone_.emplace(invitation->id, invitation->position, settings_);
  // Registered after the library's own handlers, so it runs before them.
  ::on_exit([](int status, void* session) { static_cast<Session*>(session)->finish(status); }, this);
}

void Session::run(Member& member, const backend::Device& device, std::function<void()> calls) {
  const auto guarded = [&](const auto& action) {
    // The other PEs may be waiting for this one inside the library, so the group cannot go on.
    try {
      if (const Failure failure = attempt(member.rank(), action))
        member.fail_and_raise({Failure::Kind::device, failure.text.data()});
    } catch (...) {
      stuck_ = true;
      throw;
    }
  };
  // A launcher ends the job when a PE dies, and its library may be tied to the program's thread.
  if (device.backend() != Backend::cuda) return guarded(calls);

  // NVSHMEM needs no launcher, so its calls are left to a thread that this one can give up on.
  auto task = std::make_shared<std::packaged_task<void()>>([index = device.index(), work = std::move(calls)] {
    const cuda::Scope scope(context_of(index));
    work();
  });
  std::future<void> done = task->get_future();
  guarded([&] {
    start_thread("peerloom-shmem", [task] { (*task)(); }).detach();
    await(member, {}, [&] { return done.wait_for(Clock::duration()) == std::future_status::ready; });
    done.get();
  });
}

/// Finalising is collective too, so it is left out unless every PE gets here, and ends well.
void Session::finish(int exit_status) noexcept {
  if (birthplace_.forked() || !everyone_) return;
  try {
    if (exit_status == 0 && phase() == Phase::running) {
      everyone_->meet({.kind = Call::Kind::meet});
      std::optional<cuda::Scope> scope;
      if (settings_.backend == Backend::cuda) scope.emplace(context_of(device_));
      api_.calls.finalize();
    }
  } catch (const std::exception& error) {
    log(settings_.log, LogLevel::info, everyone_->rank(),
        fmt::format("{} is not finalised: {}", api_.name, error.what()));
  }
  everyone_.reset();
}

}  // namespace peerloom::group::shmem
