#include "group/hosts/star.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = Frame::Kind;

std::string from_party(int party, std::string_view value) {
  return std::string(bytes_in(party)).append(value);
}

}  // namespace

Star::Star(const Terms& terms, const std::vector<Endpoint>& endpoints, bool loopback)
    : terms_(terms),
      connections_(static_cast<std::size_t>(terms.size)),
      values_(connections_.size()),
      gone_(connections_.size()) {
  if (!is_centre()) {
    caller_.emplace(endpoints, terms.key, Introduction{terms.number, 0, terms.size});
  } else if (terms.size > 1) {
    const Endpoint& first = endpoints.front();
    door_.emplace(Listener(loopback ? std::optional(first.address) : std::nullopt, first.port), terms.key, 0);
  }
}

Star::Star(const Terms& terms, const HostAndPort& place)
    : Star(terms, place.resolve(), place.is_loopback()) {}

Star::~Star() {
  for (Connection& connection : connections_) {
    if (connection) connection.send(Kind::goodbye);
  }
  Connection::linger(connections_);
}

std::string Star::name(const std::vector<int>& parties) const {
  return std::string(terms_.noun) + format_ranks(parties).substr(std::string_view("rank").size());
}

std::vector<int> Star::missing() const {
  std::vector<int> parties;
  for (int party = 0; party < terms_.size; ++party) {
    if (values_[static_cast<std::size_t>(party)].empty()) parties.push_back(party);
  }
  return parties;
}

std::vector<std::string> Star::all_gather(const std::string& mine, const Tend& tend) {
  const Clock::time_point deadline = Clock::now() + terms_.timeout;
  take_value(terms_.number, mine);
  for (;;) {
    check();
    const std::vector<int> absent = missing();
    if (absent.empty() && std::ranges::all_of(connections_, &Connection::flushed)) break;
    for (const int party : absent) {
      if (!gone_[static_cast<std::size_t>(party)]) continue;
      give_up({Failure::Kind::peer_lost, fmt::format("{} gave up in start-up", name({party}))});
    }
    if (tend) tend();
    if (Clock::now() >= deadline) give_up(timed_out());
    await();
  }
  std::vector<std::string> all;
  for (std::deque<std::string>& values : values_) {
    all.push_back(std::move(values.front()));
    values.pop_front();
  }
  return all;
}

void Star::await() {
  std::vector<pollfd> interests;
  interests.reserve(connections_.size());
  for (const Connection& connection : connections_) interests.push_back(connection.interest());
  if (door_) door_->add_interests(interests);
  if (caller_) caller_->add_interests(interests);
  await_any(interests, caller_ ? 5ms : 50ms);
}

void Star::check() {
  if (caller_) call();
  if (door_) {
    for (Door::Guest& guest : door_->advance()) admit(std::move(guest));
    // Before the last value is passed on, so that the port is free by the time anyone is through.
    if (all_have_come()) door_.reset();
  }
  for (int party = 0; party < terms_.size; ++party) read(party);
}

void Star::call() {
  std::optional<Connection> connection = caller_->advance();
  if (!connection) {
    if (!caller_->turned_down()) return;
    throw InvalidArgument(
        fmt::format("{} was turned away by {}: all must have the same PEERLOOM_SECRET or id ({})",
                    name({terms_.number}), name({0}), caller_->describe()));
  }
  caller_.reset();
  connections_.front() = std::move(*connection);
  for (const std::string& value : values_[static_cast<std::size_t>(terms_.number)]) {
    connections_.front().send(Kind::value, from_party(terms_.number, value));
  }
}

void Star::admit(Door::Guest guest) {
  const auto [from, to, size] = guest.introduction;
  std::string objection;
  if (size != terms_.size || from < 0 || from >= size) {
    objection = fmt::format("{0}s disagree on how many they are: {0} 0 says {1}, but {0} {2} says {3}",
                            terms_.noun, terms_.size, from, size);
  } else if (from == 0 || connections_[static_cast<std::size_t>(from)]) {
    objection = fmt::format("two {0}s both say that they are {0} {1}", terms_.noun, from);
  }
  if (!objection.empty()) {
    connections_.push_back(std::move(guest.connection));
    give_up({Failure::Kind::mismatch, objection});
  }
  for (int party = 0; party < terms_.size; ++party) {
    for (const std::string& value : values_[static_cast<std::size_t>(party)]) {
      guest.connection.send(Kind::value, from_party(party, value));
    }
  }
  connections_[static_cast<std::size_t>(from)] = std::move(guest.connection);
}

void Star::read(int party) {
  const auto at = static_cast<std::size_t>(party);
  while (const std::optional<Frame> frame = connections_[at].receive()) {
    std::string_view body = frame->body;
    if (int from = 0; frame->kind == Kind::value && take(body, from) && from >= 0 && from < terms_.size) {
      take_value(from, body);
    } else if (Failure failure; frame->kind == Kind::failure && take(body, failure)) {
      failure.text.back() = '\0';
      give_up(failure);
    } else {
      gone_[at] = true;
    }
  }
  if (connections_[at].ended() && !gone_[at]) {
    give_up(
        {Failure::Kind::peer_lost, fmt::format("{} died in start-up, or its link was cut", name({party}))});
  }
}

void Star::take_value(int from, std::string_view value) {
  values_[static_cast<std::size_t>(from)].emplace_back(value);
  if (!is_centre() && from != terms_.number) return;
  for (int party = 0; party < terms_.size; ++party) {
    Connection& connection = connections_[static_cast<std::size_t>(party)];
    if (party != from && connection) connection.send(Kind::value, from_party(from, value));
  }
}

Failure Star::timed_out() const {
  const std::string whom = caller_ ? fmt::format("{}, which did not arrive or cannot be reached ({})",
                                                 name({0}), caller_->describe())
                                   : name(missing()) + ", which did not arrive";
  return {Failure::Kind::timeout,
          fmt::format("timed out: {} waited {:g} s in start-up for {} (PEERLOOM_TIMEOUT sets the limit)",
                      name({terms_.number}), std::chrono::duration<double>(terms_.timeout).count(), whom)};
}

void Star::abandon(const Failure& failure) {
  if (std::exchange(abandoned_, true)) return;
  for (Connection& connection : connections_) {
    if (connection) connection.send(Kind::failure, bytes_in(failure));
  }
  if (door_ && failure.kind == Failure::Kind::peer_lost) tell_latecomers(failure);
}

void Star::tell_latecomers(const Failure& failure) try {
  const Clock::time_point end = Clock::now() + 200ms;
  while (!all_have_come() && Clock::now() < end) {
    for (Door::Guest& guest : door_->advance()) {
      guest.connection.send(Kind::failure, bytes_in(failure));
      connections_.push_back(std::move(guest.connection));
    }
    std::vector<pollfd> interests;
    door_->add_interests(interests);
    await_any(interests, 5ms);
  }
} catch (const Error&) {
  return;  // The failure itself matters more.
}

bool Star::all_have_come() const {
  const auto connected = [](const Connection& connection) { return static_cast<bool>(connection); };
  return std::ranges::count_if(connections_, connected) >= terms_.size - 1;
}

void Star::give_up(const Failure& failure) {
  abandon(failure);
  failure.raise();
}

}  // namespace peerloom::group
