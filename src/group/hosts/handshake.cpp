#include "group/hosts/handshake.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Kind = Frame::Kind;

/// What both proofs are made over.
std::string transcript(const Nonce& challenge, const Nonce& nonce, const Introduction& introduction) {
  return std::string(bytes_in(challenge)).append(bytes_in(nonce)).append(bytes_in(introduction));
}

std::string describe_outcome(int outcome) {
  switch (outcome) {
    case 0: return "no answer";
    case EKEYREJECTED: return "a job with another secret";
    case EPROTO: return "not a rank of this job";
    default: return std::generic_category().message(outcome);
  }
}

}  // namespace

std::vector<Door::Guest> Door::advance() {
  constexpr std::size_t most_visitors = 256;
  // Few at a time, so that a flood pushes no rank out before it has had a few turns to answer.
  for (std::size_t turn = 0; turn < most_visitors / 8; ++turn) {
    std::optional<Connection> connection = listener_.accept();
    if (!connection) break;
    Visitor& visitor = visitors_.emplace_back(Visitor{std::move(*connection), make_nonce()});
    visitor.connection.send(Kind::challenge, bytes_in(visitor.challenge));
  }
  std::vector<Guest> guests;
  visitors_.remove_if([&](Visitor& visitor) { return !hear(visitor, guests); });
  // The oldest go. A rank among them dials again.
  for (auto visitor = visitors_.begin(); visitors_.size() > most_visitors && visitor != visitors_.end();) {
    visitor = visitor->proven ? std::next(visitor) : visitors_.erase(visitor);
  }
  return guests;
}

bool Door::hear(Visitor& visitor, std::vector<Guest>& guests) const {
  const std::optional<Frame> frame = visitor.connection.receive();
  if (!frame) return !visitor.connection.ended();
  if (!visitor.proven) return frame->kind == Kind::response && judge(visitor, frame->body);
  if (frame->kind == Kind::choice) guests.push_back({*visitor.proven, std::move(visitor.connection)});
  return false;
}

bool Door::judge(Visitor& visitor, std::string_view response) const {
  Nonce nonce{};
  Introduction introduction;
  Key proof;
  if (!take(response, nonce) || !take(response, introduction) || !take(response, proof)) return false;
  // Two hosts can have an address in common, such as that of a bridge for containers.
  if (introduction.to != rank_) return false;
  const std::string said = transcript(visitor.challenge, nonce, introduction);
  if (!proof.matches(key_.derive("caller", said))) {
    visitor.connection.send(Kind::verdict);
    return false;
  }
  visitor.connection.send(Kind::verdict, bytes_in(key_.derive("door", said)));
  visitor.proven = introduction;
  return true;
}

void Door::add_interests(std::vector<pollfd>& interests) const {
  interests.push_back(listener_.interest());
  for (const Visitor& visitor : visitors_) interests.push_back(visitor.connection.interest());
}

Caller::Caller(const std::vector<Endpoint>& endpoints, const Key& key, Introduction introduction)
    : key_(key), introduction_(introduction) {
  for (const Endpoint& endpoint : endpoints) attempts_.push_back({.endpoint = endpoint});
}

std::optional<Connection> Caller::advance() {
  for (Attempt& attempt : attempts_) {
    if (!advance(attempt)) continue;
    Connection chosen = std::move(attempt.connection);
    chosen.send(Kind::choice);
    attempts_.clear();
    return chosen;
  }
  return std::nullopt;
}

bool Caller::advance(Attempt& attempt) const {
  // The kernel's own retries grow too far apart for a host that comes up late.
  if (!attempt.expected && Clock::now() >= attempt.next) {
    attempt.connection = Connection::dial(attempt.endpoint);
    attempt.next = Clock::now() + 5s;
  }
  const std::optional<Frame> frame = attempt.connection.receive();
  if (!frame) {
    if (attempt.connection.ended()) {
      give_up(attempt, attempt.connection.error() != 0 ? attempt.connection.error() : ECONNRESET);
    }
    return false;
  }
  std::string_view body = frame->body;
  if (Nonce challenge{}; !attempt.expected && frame->kind == Kind::challenge && take(body, challenge)) {
    const Nonce nonce = make_nonce();
    const std::string said = transcript(challenge, nonce, introduction_);
    attempt.connection.send(Kind::response,
                            said.substr(sizeof challenge).append(bytes_in(key_.derive("caller", said))));
    attempt.expected = key_.derive("door", said);
    attempt.outcome = 0;
    return false;
  }
  const bool verdict = attempt.expected && frame->kind == Kind::verdict;
  if (Key proof; verdict && take(body, proof) && proof.matches(*attempt.expected)) return true;
  give_up(attempt, verdict && frame->body.empty() ? EKEYREJECTED : EPROTO);
  return false;
}

void Caller::give_up(Attempt& attempt, int outcome) const {
  const Clock::time_point now = Clock::now();
  attempt = {.endpoint = attempt.endpoint,
             .next = now + std::clamp<Clock::duration>((now - start_) / 4, 2ms, 250ms),
             .outcome = outcome};
}

void Caller::add_interests(std::vector<pollfd>& interests) const {
  for (const Attempt& attempt : attempts_) interests.push_back(attempt.connection.interest());
}

bool Caller::nobody_listens() const {
  return std::ranges::all_of(attempts_,
                             [](const Attempt& attempt) { return attempt.outcome == ECONNREFUSED; });
}

bool Caller::turned_down() const {
  const auto count = [&](int outcome) { return std::ranges::count(attempts_, outcome, &Attempt::outcome); };
  return count(EKEYREJECTED) != 0 && count(0) == 0;
}

std::string Caller::describe() const {
  std::string text;
  for (const Attempt& attempt : attempts_) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", attempt.endpoint.describe(),
                        describe_outcome(attempt.outcome));
  }
  return text;
}

}  // namespace peerloom::group
