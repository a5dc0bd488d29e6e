#include "group/hosts/start.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "group/hosts/handshake.hpp"
#include "group/hosts/links.hpp"
#include "group/id.hpp"
#include "group/member.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Where a rank listens. Its addresses follow.
struct Card {
  Nonce nonce{};
  std::uint64_t port = 0;
};

[[noreturn]] void refuse_value(int rank) {
  throw InvalidArgument(fmt::format(
      "the store did not return what rank {} put in it: it must keep any bytes, zeros too", rank));
}

std::string write_card(const Listener& listener, const std::vector<Address>& addresses) {
  std::string text(bytes_in(Card{make_nonce(), listener.port()}));
  for (const Address& address : addresses) {
    if (text.size() + sizeof address <= Exchange::longest_value) text += bytes_in(address);
  }
  return text;
}

std::vector<Endpoint> read_card(int rank, std::string_view text) {
  Card card;
  std::vector<Endpoint> endpoints;
  if (take(text, card)) {
    for (Address address; take(text, address);) {
      endpoints.push_back({address, static_cast<std::uint16_t>(card.port)});
    }
  }
  if (endpoints.empty()) refuse_value(rank);
  return endpoints;
}

/// One rank's links in the making. It calls the remote ranks below it, and is called by those above.
class Wiring {
 public:
  Wiring(Member& member, Links& links, Listener listener, const Key& key,
         const std::vector<std::string>& cards)
      : member_(member), links_(links), door_(std::move(listener), key, member.rank()) {
    for (int peer = 0; peer < member.size(); ++peer) {
      if (!member.is_remote(peer)) continue;
      missing_.push_back(peer);
      if (peer > member.rank()) continue;
      callers_.try_emplace(peer, read_card(peer, cards[static_cast<std::size_t>(peer)]), key,
                           Introduction{member.rank(), peer, member.size()});
    }
  }

  /// Waits a moment at most. True once all links stand.
  bool advance() {
    for (Door::Guest& guest : door_.advance()) add(guest.introduction.from, std::move(guest.connection));
    std::vector<pollfd> interests;
    door_.add_interests(interests);
    for (auto entry = callers_.begin(); entry != callers_.end();) {
      std::optional<Connection> connection = entry->second.advance();
      entry->second.add_interests(interests);
      if (connection) add(entry->first, std::move(*connection));
      entry = connection ? callers_.erase(entry) : std::next(entry);
    }
    if (!missing_.empty()) await_any(interests, 10ms);
    return missing_.empty();
  }

  /// A rank listens from before it gives its addresses until it has all its links.
  Failure refusal() const {
    for (const auto& [peer, caller] : callers_) {
      if (!caller.nobody_listens()) continue;
      return {Failure::Kind::peer_lost,
              fmt::format("rank {} died in start-up, or a firewall keeps rank {} from it ({})", peer,
                          member_.rank(), caller.describe())};
    }
    return {};
  }

  Failure timeout() const {
    const std::string tried = callers_.empty()
                                  ? "check that the hosts can reach each other's TCP ports"
                                  : fmt::format("it tried rank {} at {}", callers_.begin()->first,
                                                callers_.begin()->second.describe());
    return {Failure::Kind::timeout,
            fmt::format("timed out: rank {} waited {:g} s in start-up for a connection with {}; {}",
                        member_.rank(), std::chrono::duration<double>(member_.settings().timeout).count(),
                        format_ranks(missing_), tried)};
  }

 private:
  void add(int peer, Connection connection) {
    if (std::erase(missing_, peer) != 0) links_.add(peer, std::move(connection));
  }

  Member& member_;
  Links& links_;
  Door door_;
  std::map<int, Caller> callers_;
  std::vector<int> missing_;
};

/// Numbers what is the same for the ranks of one host from 0, in order of first appearance.
std::vector<int> number_hosts(const std::vector<int>& labels) {
  std::map<int, int> numbers;
  std::vector<int> hosts;
  hosts.reserve(labels.size());
  for (const int label : labels) {
    hosts.push_back(numbers.try_emplace(label, static_cast<int>(numbers.size())).first->second);
  }
  return hosts;
}

}  // namespace

std::vector<int> find_hosts(Member& member, Exchange& exchange, int centre) {
  // Ranks send each other structures as they lie in memory, so they must be of one release.
  constexpr std::string_view release = PEERLOOM_VERSION;
  std::vector<int> centres;
  for (std::string_view value :
       exchange.all_gather(std::string(bytes_in(centre)).append(release), [&] { member.check(); })) {
    const auto peer = static_cast<int>(centres.size());
    if (!take(value, centres.emplace_back())) refuse_value(peer);
    if (value == release) continue;
    throw Mismatch(fmt::format("rank {} and rank {} run different releases of Peerloom, {} and {}",
                               member.rank(), peer, quote(release), quote(value)));
  }
  return number_hosts(centres);
}

Key connect_hosts(Member& member, Exchange& exchange, const Credentials& credentials, Links& links) {
  const bool posing = !member.settings().pose_hosts.empty();
  const std::vector<Address> addresses = posing ? std::vector{Address::loopback()} : own_addresses();
  Listener listener(posing ? std::optional(Address::loopback()) : std::nullopt, 0);
  const std::vector<std::string> cards =
      exchange.all_gather(write_card(listener, addresses), [&] { member.check(); });
  // Rank 0's nonce tells this group from another that is made of the same id.
  const Key key =
      Key{credentials.secret}.derive("group", std::string(bytes_in(credentials.name)) + cards.front());

  Wiring wiring(member, links, std::move(listener), key, cards);
  const Clock::time_point start = Clock::now();
  for (Clock::time_point reachable = start; !wiring.advance();) {
    member.check();
    exchange.check();
    // A peer may have given up for a reason that is still on its way here.
    const Failure refusal = wiring.refusal();
    if (!refusal) reachable = Clock::now();
    if (refusal && Clock::now() - reachable > 500ms) member.fail_and_raise(refusal);
    if (Clock::now() - start > member.settings().timeout) member.fail_and_raise(wiring.timeout());
  }
  return key;
}

}  // namespace peerloom::group
