#include "group/member.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "group/hub.hpp"
#include "group/wait.hpp"
#include "group/watch.hpp"

namespace peerloom::group {

void Position::check() const {
  if (size < 1 || size > max_ranks) {
    throw InvalidArgument(fmt::format("a group has 1 to {} ranks, not {}", max_ranks, size));
  }
  if (rank < 0 || rank >= size) {
    throw InvalidArgument(fmt::format("there is no rank {} in a group of size {}", rank, size));
  }
}

Member::Member(const Id& id, const Position& position, const Settings& settings) try
    : position_(position),
      settings_(settings),
      hub_(std::make_unique<Hub>(id, position, settings.timeout)),
      board_(hub_->open_board()),
      seat_(&board_.seat(position.rank)) {
  seat_->process = process_token();
  watch_ = std::make_unique<Watch>(*this);
  hub_->admit_all(*this);

  for (int peer = 0; peer < size(); ++peer) nudge(peer);
  int arrived = 0;
  await(*this, {.kind = Awaited::Kind::arrival}, [&] {
    while (arrived < size() &&
           board_.seat(arrived).presence.load(std::memory_order_acquire) != Presence::awaited) {
      ++arrived;
    }
    return arrived == size();
  });
  position_.parent = nullptr;
} catch (const std::exception& error) {
  // Peers that never saw this rank arrive can learn why only through the group that they came from.
  if (position.parent != nullptr) {
    position.parent->fail({Failure::Kind::peer_lost, fmt::format("rank {} could not join its subgroup: {}",
                                                                 position.parent->rank(), error.what())});
  }
}

Member::~Member() = default;

bool Member::one_process() const {
  for (int peer = 0; peer < size(); ++peer) {
    if (!shares_process(peer)) return false;
  }
  return true;
}

void Member::skip_to_call(std::uint64_t number) {
  const Call call{.kind = Call::Kind::barrier};
  meet(call);
  // Stays on the same side of the alternation of halves, and leaves no old entry in the log.
  calls_ = number - 1 + (number - 1 - calls_) % 2 - CallLog::depth;
  for (std::uint64_t entry = 0; entry < CallLog::depth; ++entry) begin(call);
}

void Member::exchange(const Call& call, const void* mine, std::size_t bytes, void* all) {
  check();
  begin(call);
  const std::uint64_t meeting = ++meetings_;
  Contribution& own = seat_->contributions[meeting % 2];
  own.call = call;
  if (bytes != 0) std::memcpy(own.payload.data(), mine, bytes);
  own.number.store(meeting, std::memory_order_release);  // Pairs with the load below.
  for (int peer = 0; peer < size(); ++peer) nudge(peer);

  for (int peer = 0; peer < size(); ++peer) {
    const Contribution& theirs = board_.seat(peer).contributions[meeting % 2];
    await(*this, {.peer = peer}, [&] { return theirs.number.load(std::memory_order_acquire) == meeting; });
    if (theirs.call != call) {
      fail_and_raise({Failure::Kind::mismatch, describe_mismatch(rank(), call, peer, theirs.call)});
    }
    if (bytes != 0) {
      std::memcpy(static_cast<std::byte*>(all) + static_cast<std::size_t>(peer) * bytes,
                  theirs.payload.data(), bytes);
    }
  }
}

void Member::agree(const Call& call, const Failure& mine) {
  for (const Failure& failure : gather(call, mine)) {
    if (failure) failure.raise();
  }
}

std::vector<Descriptor> Member::swap_descriptors(const Descriptor& mine) { return hub_->swap(*this, mine); }

void Member::fail(const Failure& failure) {
  const std::scoped_lock lock(fail_mutex_);
  if (position_.in_job.empty()) {
    board_.post_failure(rank(), failure);
    return;
  }
  board_.post_failure(rank(),
                      {failure.kind, fmt::format("{} (this subgroup's ranks, from 0, are the job's {})",
                                                 failure.text.data(), format_ranks(position_.in_job))});
}

void Member::fail_and_raise(const Failure& failure) {
  fail(failure);
  raise();
}

void Member::raise() {
  if (forked()) throw Error("a forked child cannot use its parent's group");
  mark_noticed();
  board_.failure().raise();
}

Member::Duty Member::assign(std::function<void()> chore) {
  watch_->assign(std::move(chore));
  return {watch_.get(), [](Watch* watch) { watch->assign(nullptr); }};
}

}  // namespace peerloom::group
