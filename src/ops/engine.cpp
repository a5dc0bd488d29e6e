#include "ops/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/names.hpp"
#include "base/text.hpp"
#include "group/invitation.hpp"
#include "group/reunion.hpp"
#include "group/transport/transport.hpp"
#include "ops/arguments.hpp"
#include "ops/collectives.hpp"
#include "ops/fused/fused.hpp"
#include "ops/halos.hpp"
#include "ops/limits.hpp"
#include "ops/one_sided.hpp"
#include "ops/trace.hpp"
#include "ops/tuning/agreement.hpp"
#include "ops/two_sided.hpp"

namespace peerloom::ops {
namespace {

using group::Call;

/// After joining, so that every rank hears why one has no device.
backend::Device& open_device(group::Member& member) {
  const Settings& settings = member.settings();
  backend::Device* device = nullptr;
  member.agree({.kind = Call::Kind::start}, group::attempt(member.rank(), [&] {
                 const int index =
                     settings.device.value_or(member.local_rank() % backend::device_count(settings.backend));
                 device = &backend::open(settings.backend, index);
               }));
  return *device;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): `agree` has thrown if it is null
}

/// A file may well serve several machines and subgroups, so what is for others is a warning only if all is.
void note_unused(const TuningFile& file, const Hardware& hardware, std::size_t reordering,
                 const Settings& settings, bool subgroup) {
  const auto is_foreign = [&](const TuningEntry& entry) { return entry.key.hardware != hardware; };
  const std::vector<TuningEntry>& entries = file.entries();
  if (const auto foreign = std::ranges::count_if(entries, is_foreign); foreign != 0) {
    log(settings.log, foreign == std::ssize(entries) && !subgroup ? LogLevel::warning : LogLevel::info, 0,
        fmt::format("{} of the tuning file's {} entries are ignored: they are for other hardware, such as "
                    "{}, and this group has {}",
                    foreign, entries.size(),
                    std::ranges::find_if(entries, is_foreign)->key.hardware.describe(), hardware.describe()));
  }
  if (reordering == 0) return;
  log(settings.log, LogLevel::warning, 0,
      fmt::format("{} of the tuning file's entries are ignored where they would change a result's bits; "
                  "PEERLOOM_REDUCTION_ORDER=any allows that",
                  reordering));
}

}  // namespace

Engine::Engine(const Id& id, const group::Position& position, Settings settings,
               std::shared_ptr<const TuningFile> tuning)
    : settings_(std::move(settings)),
      member_(id, position, settings_),
      device_(open_device(member_)),
      queue_(device_.create_queue()) {
  const bool subgroup = !position.in_job.empty();
  if (!subgroup) member_.find_ranks_in_job();
  const Limits limits =
      agree_on_limits(member_, device_, position.parent != nullptr && position.parent->crowded());
  // Subgroups inherit these, so that several at work together take no more of a device than their parent.
  settings_.device = device_.index();
  settings_.staging_bytes = limits.staging_bytes;
  settings_.max_blocks = limits.max_blocks;
  member_.set_crowded(limits.crowded);
  ranks_per_device_ = limits.ranks_per_device;

  // Before the transport: a SHMEM library may come with a UCX of its own, and a process can load only one.
  std::unique_ptr<group::Provider> provider = group::make_provider(member_, device_);
  if (member_.spans_hosts()) transport_ = group::Transport::open(member_, group::space_of(device_));
  heap_ = std::make_shared<group::SymmetricHeap>(member_, device_, std::move(provider), stream(),
                                                 transport_.get());
  backend::Accelerator* accelerator = device_.accelerator();
  executor_ = accelerator != nullptr
                  ? execute::make_device_executor(member_, *heap_, *accelerator, stream(), ranks_per_device_)
                  : execute::make_cpu_executor(member_, *heap_);
  collectives_ = std::make_unique<Collectives>(member_, *heap_, *executor_, ranks_per_device_);
  one_sided_ = std::make_unique<OneSided>(member_, *heap_, *executor_);
  two_sided_ = std::make_unique<TwoSided>(member_, *heap_, *executor_);
  fused_ = std::make_unique<Fused>(*this);
  tuning_ = std::move(tuning);
  start_tuning(subgroup);
  member_.agree({.kind = Call::Kind::start}, group::attempt(rank(), [&] {
                  if (!settings_.trace.empty()) trace_ = std::make_unique<Trace>(member_, settings_.trace);
                }));
  const auto idle = [this] {
    // Asked from destructors. A device that has an error runs nothing more.
    try {
      return executor_->idle();
    } catch (const Error&) {
      return true;
    }
  };
  halos_ = std::make_unique<Halos>(idle);
  heap_->attach(idle);
  duty_ = member_.assign([this] {
    executor_->tend();
    heap_->sweep();
    halos_->sweep();
    if (trace_) trace_->flush();
  });

  if (settings_.log >= LogLevel::info) {
    log(settings_.log, LogLevel::info, rank(),
        fmt::format("joined {} ranks on {} device {} ({}), with {} of staging", size(),
                    name_of(settings_.backend), device_.index(), device_.name(),
                    format_bytes(limits.staging_bytes)));
  }
}

void Engine::start_tuning(bool subgroup) {
  if (!subgroup) {
    AgreedTuning agreed = agree_on_tuning(member_);
    tuning_ = std::move(agreed.file);
    settings_.reduction_order = agreed.order;
  }
  if (!tuning_) return;
  const Hardware hardware = agree_on_hardware(member_, device_, ranks_per_device_);
  std::size_t reordering = 0;
  member_.agree({.kind = Call::Kind::start}, group::attempt(rank(), [&] {
                  reordering = collectives_->follow(*tuning_, hardware).reordering();
                }));
  if (rank() == 0) note_unused(*tuning_, hardware, reordering, settings_, subgroup);
}

Engine::~Engine() {
  close();
  heap_->detach();
}

void Engine::close() noexcept {
  if (std::exchange(closed_, true)) return;
  finish();
  two_sided_->settle();
}

void Engine::finish() noexcept {
  try {
    executor_->drain();
    if (backend::Accelerator* gpu = device_.accelerator(); gpu != nullptr && gpu->capture_id(stream()) == 0) {
      device_.synchronize(stream());
    }
    poll();
  } catch (const std::exception& error) {
    member_.fail({group::Failure::Kind::device, error.what()});
  }
}

Settings Engine::settings_of_subgroup() const {
  Settings inherited = settings_;
  inherited.timeout = member_.timeout();
  return inherited;
}

std::unique_ptr<Engine> Engine::split(int color, int key) {
  const auto subgroup = group::Invitation::split(member_, color, key);
  if (!subgroup) return nullptr;
  try {
    return std::make_unique<Engine>(subgroup->id, subgroup->position, settings_of_subgroup(), tuning_);
  } catch (const Aborted& error) {
    throw Aborted(error.what());
  } catch (const GroupFailure&) {
    // The caller has no subgroup to read its numbers by.
    group::Failure failure = group::Failure::in_start_up(rank());
    failure.culprits = member_.board().failed() ? member_.board().failure().culprits : 0;
    failure.raise();
  }
}

std::unique_ptr<Engine> Engine::shrink(std::span<const int> excluded) {
  if (!member_.forked() && member_.board().failed()) finish();
  Settings inherited = settings_of_subgroup();
  // A SHMEM library cannot allocate without all of its PEs.
  inherited.heap = Heap::native;
  std::unique_ptr<Engine> survivors;
  group::reunite(member_, excluded, [&](const group::Invitation& invitation) {
    survivors.reset();
    survivors = std::make_unique<Engine>(invitation.id, invitation.position, inherited, tuning_);
  });
  return survivors;
}

std::shared_ptr<const group::Region> Engine::allocate(std::size_t bytes) {
  member_.check();
  // What has been released can be reused only once the device is done with it.
  if (heap_->awaits_device()) executor_->drain();
  poll();
  return heap_->allocate(bytes);
}

std::shared_ptr<const group::Region> Engine::rendezvous(void* data, std::size_t bytes) {
  member_.check();
  poll();
  return heap_->rendezvous(data, bytes);
}

void Engine::copy(View to, ConstView from, std::optional<Stream> stream) {
  member_.check();
  check_copy(to, from);
  executor_->copy(to.data, from.data, to.bytes(), stream);
}

void Engine::exchange(std::string_view call, std::span<const Send> sends, std::span<const Receive> receives,
                      std::optional<Stream> stream) {
  const Turn turn(member_, busy_);
  two_sided_->exchange(call, sends, receives, stream);
}

void Engine::add_algorithm(const plan::LoadedPlan& plan) {
  const Turn turn(member_, busy_);
  collectives_->repertoire().add(plan);
}

void Engine::set_default(Collective collective, std::string_view algorithm, std::size_t least_bytes,
                         std::size_t most_bytes) {
  const Turn turn(member_, busy_);
  collectives_->repertoire().prefer(collective, algorithm, least_bytes, most_bytes);
}

void Engine::add_tuning(std::span<const TuningEntry> entries) {
  const Turn turn(member_, busy_);
  auto file = std::make_shared<TuningFile>(tuning_ ? *tuning_ : TuningFile());
  for (const TuningEntry& entry : entries) file->add(entry);
  collectives_->follow(*file, agree_on_hardware(member_, device_, ranks_per_device_));
  tuning_ = std::move(file);
}

void Engine::run(const Request& request) {
  const Turn turn(member_, busy_);
  collectives_->run(request);
}

void Engine::run(const UnevenRequest& request) {
  const Turn turn(member_, busy_);
  collectives_->run(request);
}

void Engine::warm(const Request& request) {
  const Turn turn(member_, busy_);
  collectives_->warm(request);
}

bool Engine::is_warm(const Request& request) const { return collectives_->is_warm(request); }

std::string_view Engine::algorithm_for(const Request& request) const {
  return collectives_->algorithm_for(request);
}

void Engine::barrier(std::optional<Stream> stream) {
  const Turn turn(member_, busy_);
  collectives_->barrier(stream);
}

void Engine::meet() { member_.meet({.kind = Call::Kind::meet}); }

void Engine::synchronize(std::optional<Stream> stream) {
  // Waits even if the group has failed, so that the caller may free its buffers when this throws.
  if (!member_.forked()) {
    if (stream) device_.synchronize(*stream);
    executor_->drain();
    poll();
  }
  member_.check();
}

bool Engine::idle() const { return !member_.board().seat(rank()).replays.load() && executor_->idle(); }

void Engine::set_timeout(std::chrono::duration<double> timeout) {
  member_.set_timeout(checked_timeout(timeout));
}

void Engine::poll() { executor_->poll(); }

void Engine::skip_to_call(std::uint32_t number) { executor_->skip_to_call(number); }

}  // namespace peerloom::ops
