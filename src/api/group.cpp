#include "peerloom/group.hpp"

#include <fmt/format.h>

#include "api/calls.hpp"
#include "api/state.hpp"
#include "group/invitation.hpp"
#include "ops/arguments.hpp"
#include "ops/one_sided.hpp"

namespace peerloom {
namespace {

std::unique_ptr<ops::Engine> join(const group::Invitation& invitation, const Settings& settings) {
  return std::make_unique<ops::Engine>(invitation.id, invitation.position, settings);
}

}  // namespace

Group::Group(std::unique_ptr<State> state) : state_(std::move(state)) {}

Group Group::from_environment(const Options& options) {
  const Settings settings = resolve(options);
  return Group(std::make_unique<State>(join(group::Invitation::from_environment(settings), settings)));
}

Group Group::from_id(const Id& id, int rank, int size, const Options& options) {
  const Settings settings = resolve(options);
  return Group(std::make_unique<State>(join(group::Invitation::from_id(id, rank, size, settings), settings)));
}

Group Group::from_store(Store& store, int rank, int size, const Options& options) {
  const Settings settings = resolve(options);
  return Group(
      std::make_unique<State>(join(group::Invitation::from_store(store, rank, size, settings), settings)));
}

Group::Group(Group&& other) noexcept = default;

Group& Group::operator=(Group&& other) noexcept {
  Group taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Group::~Group() {
  if (!state_) return;
  const LogLevel level = state_->engine->member().settings().log;
  const int own_rank = rank();
  try {
    close();
  } catch (const std::exception& error) {
    log(level, LogLevel::warning, own_rank, error.what());
  }
}

void Group::close() {
  std::unique_ptr<State> closing = std::move(state_);
  if (!closing) return;
  group::Member& member = closing->engine->member();
  if (member.forked()) {
    // The threads, the device and the seat are the parent's.
    std::ignore = closing.release();
    return;
  }
  closing->engine->close();
  if (member.failed_unnoticed()) member.check();
}

ops::Engine& Internals::engine(const Group& group) {
  if (!group.state_) [[unlikely]] {
    throw InvalidArgument("the group has been closed, or moved from");
  }
  return *group.state_->engine;
}

int Group::rank() const { return engine_of(*this).rank(); }
int Group::size() const { return engine_of(*this).size(); }
int Group::host(int rank) const {
  ops::check_peer("host", rank, size());
  return engine_of(*this).member().hosts()[static_cast<std::size_t>(rank)];
}
Device Group::device() const {
  return Device(engine_of(*this).device().backend(), engine_of(*this).device().index());
}
Stream Group::stream() const { return engine_of(*this).stream(); }

std::optional<Group> Group::split(int color, int key) {
  auto subgroup = make(*this, [&](ops::Engine& engine) { return engine.split(color, key); });
  if (!subgroup) return std::nullopt;
  return Group(std::make_unique<State>(std::move(subgroup)));
}

Group Group::shrink(const std::vector<int>& excluded) {
  return Group(
      std::make_unique<State>(make(*this, [&](ops::Engine& engine) { return engine.shrink(excluded); })));
}

Window Group::allocate_bytes(std::size_t bytes) {
  return Window(std::make_shared<Window::State>(
      make(*this, [&](ops::Engine& engine) { return engine.allocate(bytes); })));
}

Window Group::rendezvous(void* data, std::size_t bytes) {
  return Window(std::make_shared<Window::State>(
      make(*this, [&](ops::Engine& engine) { return engine.rendezvous(data, bytes); })));
}

void Group::copy(View to, ConstView from, std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.copy(to, from, stream); });
}

void Group::put(View to, ConstView from, int peer, std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.one_sided().put(to, from, std::nullopt, peer, stream); });
}

void Group::get(View to, ConstView from, int peer, std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.one_sided().get(to, from, peer, stream); });
}

void Group::signal(std::uint64_t* word, Signal op, std::uint64_t value, int peer,
                   std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.one_sided().signal({word, op, value}, peer, stream); });
}

void Group::put_signal(View to, ConstView from, std::uint64_t* word, Signal op, std::uint64_t value, int peer,
                       std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) {
    engine.one_sided().put(to, from, ops::OneSided::Update{word, op, value}, peer, stream);
  });
}

void Group::wait_signal(const std::uint64_t* word, Compare compare, std::uint64_t value,
                        std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.one_sided().wait_signal({word, compare, value}, stream); });
}

void Group::synchronize() {
  make(*this, [](ops::Engine& engine) { engine.synchronize(); });
}

void Group::synchronize(Stream stream) {
  make(*this, [&](ops::Engine& engine) { engine.synchronize(stream); });
}

bool Group::idle() const { return engine_of(*this).idle(); }

void Group::set_timeout(std::chrono::duration<double> timeout) { engine_of(*this).set_timeout(timeout); }
std::chrono::duration<double> Group::timeout() const { return engine_of(*this).member().timeout(); }

Status Group::status() const {
  Status status;
  try {
    if (!engine_of(*this).member().forked()) engine_of(*this).poll();
    engine_of(*this).member().check();
  } catch (const GroupFailure&) {
    status.error_ = std::current_exception();
  }
  return status;
}

void Group::abort(std::string_view reason) {
  group::Member& member = engine_of(*this).member();
  if (member.forked()) member.check();
  member.fail({group::Failure::Kind::aborted, fmt::format("rank {} aborted the group: {}", rank(), reason),
               group::set_of(rank())});
}

}  // namespace peerloom
