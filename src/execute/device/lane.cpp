#include "execute/device/lane.hpp"

#include <algorithm>
#include <thread>

#include "peerloom/error.hpp"

namespace peerloom::execute {
namespace {

using namespace std::chrono_literals;

/// Every lane of the process. Only loads, and making or destroying a lane, take its lock.
struct Roster {
  std::mutex mutex;
  std::vector<Lane*> lanes;
};

Roster& roster() {
  // Never destroyed: a group in static storage may close after this function's statics are gone.
  static Roster& all = *new Roster;
  return all;
}

}  // namespace

Lane::Lane(backend::Accelerator& device, Stream own_stream)
    : device_(device),
      own_stream_(own_stream),
      collective_{device.create_event()},
      captured_{device.create_event()} {
  const std::scoped_lock lock(roster().mutex);
  roster().lanes.push_back(this);
}

Lane::~Lane() {
  const std::scoped_lock lock(roster().mutex);
  std::erase(roster().lanes, this);
}

Lane::Entry Lane::enter(Stream stream, bool given, Order order) {
  const std::uint64_t capture = device_.capture_id(stream);
  if (capture != 0) {
    if (!given)
      throw InvalidArgument("the group's stream is being captured, so a call cannot wait: pass the stream");
    if (order == Order::stream) return {stream};
    const auto handle = reinterpret_cast<std::uintptr_t>(stream.native);
    if (capture == capture_ && handle != captured_.stream) captured_.event->hold(stream);
    capture_ = capture;
    captured_.stream = handle;
    return {stream, &captured_};
  }

  if (!given) device_.follow_default_stream(stream);
  const std::uint64_t id = device_.stream_id(stream);
  if (order == Order::stream) return {stream, &mark_of(id)};
  if (id != collective_.stream) collective_.event->hold(stream);
  collective_.stream = id;
  return {stream, &collective_};
}

void Lane::leave(const Entry& entry) {
  // Now and not on demand, since the caller may destroy the stream.
  if (entry.mark != nullptr) entry.mark->event->record(entry.stream);
}

Lane::Mark& Lane::mark_of(std::uint64_t stream_id) {
  auto mark = std::ranges::find(others_, stream_id, &Mark::stream);
  if (mark == others_.end())
    mark = std::ranges::find_if(others_, [](Mark& old) { return old.event->reached(); });
  if (mark == others_.end()) mark = others_.insert(others_.end(), Mark{device_.create_event()});
  mark->stream = stream_id;
  return *mark;
}

bool Lane::all_reached() {
  return collective_.event->reached() &&
         std::ranges::all_of(others_, [](Mark& mark) { return mark.event->reached(); });
}

bool Lane::idle() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock.owns_lock() && all_reached();
}

// With no lock, so that a load can find this lane idle: only the thread that enqueues may drain.
void Lane::drain() {
  collective_.event->synchronize();
  for (const Mark& mark : others_) mark.event->synchronize();
}

bool Lane::try_load(const backend::Accelerator& device, const std::function<void()>& action) {
  // Elsewhere the wait could only do harm: a running kernel may be waiting for the rank that loads.
  if (device.backend() != Backend::cuda) {
    action();
    return true;
  }
  const std::scoped_lock roster_lock(roster().mutex);

  // What is running may need a launch that these locks hold up, so they are never held for long.
  const auto deadline = std::chrono::steady_clock::now() + 2ms;
  const auto soon = [&](auto&& condition) {
    while (!condition()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::yield();
    }
    return true;
  };
  std::vector<Lane*> lanes;
  std::ranges::copy_if(roster().lanes, std::back_inserter(lanes),
                       [&](Lane* lane) { return &lane->device_ == &device; });
  std::vector<std::unique_lock<std::mutex>> held;
  for (Lane* lane : lanes) {
    auto& lock = held.emplace_back(lane->mutex_, std::defer_lock);
    if (!soon([&] { return lock.try_lock(); })) return false;
  }
  if (!soon([&] { return std::ranges::all_of(lanes, &Lane::all_reached); })) return false;
  action();
  return true;
}

}  // namespace peerloom::execute
