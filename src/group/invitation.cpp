#include "group/invitation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "group/environment.hpp"
#include "group/hosts/pmix.hpp"
#include "group/hosts/star.hpp"
#include "group/id.hpp"
#include "peerloom/store.hpp"

namespace peerloom::group {
namespace {

Invitation invite(const Id& id, Position position, std::unique_ptr<Exchange> exchange) {
  position.exchange = exchange.get();
  return {id, std::move(position), std::move(exchange)};
}

Id read_id(std::string_view text) {
  Id id;
  if (text.size() != sizeof id || !take(text, id)) {
    throw InvalidArgument(
        fmt::format("the store returned {} bytes for a value of {}: it must keep any bytes, zeros too",
                    text.size(), sizeof id));
  }
  return id;
}

/// False also if that cannot be told.
bool is_elsewhere(const HostAndPort& place) {
  try {
    const std::vector<Endpoint> endpoints = place.resolve();
    if (endpoints.front().address.is_loopback()) return false;
    const std::vector<Address> own = own_addresses();
    return std::ranges::find_first_of(endpoints, own, {}, &Endpoint::address) == endpoints.end();
  } catch (const Error&) {
    return false;
  }
}

bool spans_hosts(const Launch& launch, const Settings& settings) {
  if (launch.hosts != Launch::Hosts::unknown) return launch.hosts == Launch::Hosts::several;
  if (settings.store) return true;
  if (!launch.master || launch.master->host == "localhost" || launch.master->is_loopback()) return false;
  return settings.secret || is_elsewhere(*launch.master);
}

Invitation through_pmix(const Position& position, const Settings& settings) {
  std::unique_ptr<Exchange> exchange = make_pmix_exchange(position.rank, position.size, settings.timeout);
  const std::string mine = position.rank == 0 ? std::string(bytes_in(Id::create())) : "here";
  const Id id = read_id(exchange->all_gather(mine, {}).front());
  return invite(id, position, std::move(exchange));
}

HostAndPort meeting_place(const Launch& launch, const Settings& settings) {
  std::string lacking;
  if (!settings.store && !launch.master) lacking = "PEERLOOM_STORE to an ADDRESS:PORT of rank 0's host and ";
  if (!settings.secret || !lacking.empty()) {
    throw InvalidArgument(
        fmt::format("this job, started by {}, spans several hosts, so on each of them set {}PEERLOOM_SECRET "
                    "to one secret, "
                    "such as the output of `openssl rand -hex 16`{}",
                    launch.launcher, lacking,
                    launch.launcher == "srun" ? "; or use srun --mpi=pmix, which needs neither" : ""));
  }
  if (settings.store) return HostAndPort::parse("PEERLOOM_STORE", *settings.store);
  // PyTorch has MASTER_PORT itself.
  const int port = launch.master->port == 65535 ? 65534 : launch.master->port + 1;
  return {launch.master->host, static_cast<std::uint16_t>(port)};
}

Invitation through_tcp(const Position& position, const HostAndPort& place, const Settings& settings) {
  const Key key = Key::hmac(settings.secret.value_or(""), "ranks");
  auto star =
      std::make_unique<Star>(Star::Terms{"rank", position.rank, position.size, key, settings.timeout}, place);
  // The user's secret may serve many jobs. Rank 0's nonce makes this one's its own.
  const std::string nonce = star->all_gather(std::string(bytes_in(make_nonce())), {}).front();
  Credentials credentials;
  std::string_view name = nonce;
  take(name, credentials.name);
  credentials.secret = key.derive("secret", nonce).words;
  return invite(std::bit_cast<Id>(credentials), position, std::move(star));
}

}  // namespace

Invitation Invitation::from_environment(const Settings& settings) {
  const Launch launch = read_launch();
  const Position position{.rank = launch.rank, .size = launch.size, .local_rank = launch.local_rank};
  position.check();
  if (launch.size == 1 || !spans_hosts(launch, settings)) return {id_of_job(launch.job), position};
  if (!settings.pose_hosts.empty()) {
    throw InvalidArgument(
        "PEERLOOM_POSE_HOSTS is for a job on one machine, but this one spans several hosts");
  }
  if (launch.pmix && !settings.store) return through_pmix(position, settings);
  return through_tcp(position, meeting_place(launch, settings), settings);
}

Invitation Invitation::from_id(const Id& id, int rank, int size, const Settings& settings) {
  const Position position{.rank = rank, .size = size};
  position.check();
  const Credentials credentials = Credentials::of(id);
  if (size == 1) return {id, position};
  const std::vector<Endpoint> endpoints = credentials.endpoints();
  if (credentials.made_elsewhere() && (endpoints.empty() || rank == 0)) {
    throw InvalidArgument(fmt::format(
        "rank {} was given an id that was made on another host, or in another network namespace; for a group "
        "across hosts, call Id::create_for_hosts on the host of rank 0",
        rank));
  }
  if (endpoints.empty() || !settings.pose_hosts.empty()) return {id, position};
  const Key key = Key{credentials.secret}.derive("ranks", bytes_in(credentials.name));
  return invite(id, position,
                std::make_unique<Star>(Star::Terms{"rank", rank, size, key, settings.timeout}, endpoints,
                                       endpoints.front().address.is_loopback()));
}

Invitation Invitation::from_store(Store& store, int rank, int size, const Settings& settings) {
  const Position position{.rank = rank, .size = size};
  position.check();
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(settings.timeout);
  auto exchange = std::make_unique<StoreExchange>(store, rank, size, timeout);
  const Id id = read_id(exchange->broadcast(std::string(bytes_in(Id::create()))));
  return invite(id, position, std::move(exchange));
}

std::optional<Invitation> Invitation::split(Member& parent, int color, int key) {
  struct Wish {
    int color;
    int key;
    std::int64_t rank;
    Nonce name;
  };
  std::vector<Wish> wishes =
      parent.gather({.kind = Call::Kind::split}, Wish{color, key, parent.rank(), make_nonce()});
  std::erase_if(wishes, [&](const Wish& wish) { return color < 0 || wish.color != color; });
  std::ranges::stable_sort(wishes, {}, &Wish::key);
  std::vector<int> ranks;
  ranks.reserve(wishes.size());
  for (const Wish& wish : wishes) ranks.push_back(static_cast<int>(wish.rank));

  const bool spans = std::ranges::any_of(ranks, [&](int rank) { return parent.is_remote(rank); });
  if (parent.spans_hosts() && !spans) GroupExchange::sit_out(parent);
  if (color < 0) return std::nullopt;

  Invitation invitation = within(parent, ranks, wishes.front().name);
  invitation.position.parent = &parent;
  return invite(invitation.id, std::move(invitation.position),
                spans ? std::make_unique<GroupExchange>(parent, ranks) : nullptr);
}

Invitation Invitation::within(const Member& parent, const std::vector<int>& ranks, const Nonce& name) {
  // Only the name is new. A new secret would have to cross the network.
  Credentials credentials = Credentials::of(parent.id());
  credentials.name = name;
  Position position{.rank = static_cast<int>(std::ranges::find(ranks, parent.rank()) - ranks.begin()),
                    .size = static_cast<int>(ranks.size()),
                    .host = parent.hosts()[static_cast<std::size_t>(parent.rank())]};
  for (const int rank : ranks) position.in_job.push_back(parent.rank_in_job(rank));
  return {std::bit_cast<Id>(credentials), std::move(position)};
}

}  // namespace peerloom::group
