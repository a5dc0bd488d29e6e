#include "group/hosts/pose.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

namespace peerloom::group {
namespace {

class LobbyExchange final : public GroupExchange {
 public:
  LobbyExchange(Member& lobby, std::vector<int> ranks)
      : GroupExchange(lobby, std::move(ranks)), lobby_(lobby) {}
  void abandon(const Failure& failure) override { lobby_.fail(failure); }

 private:
  Member& lobby_;
};

}  // namespace

std::vector<int> posed_hosts(const std::vector<int>& ranks_per_host, int size) {
  std::vector<int> hosts;
  if (ranks_per_host.size() == 1) {
    for (int rank = 0; rank < size; ++rank) hosts.push_back(rank / ranks_per_host.front());
    return hosts;
  }
  for (std::size_t host = 0; host < ranks_per_host.size(); ++host) {
    hosts.insert(hosts.end(), static_cast<std::size_t>(ranks_per_host[host]), static_cast<int>(host));
  }
  if (std::ssize(hosts) != size) {
    throw InvalidArgument(fmt::format("PEERLOOM_POSE_HOSTS is {}, which makes {} ranks, but the group has {}",
                                      fmt::join(ranks_per_host, ","), hosts.size(), size));
  }
  return hosts;
}

Pose::Pose(const Id& id, Position position, const Settings& settings)
    : id_(id), position_(std::move(position)) {
  if (settings.pose_hosts.empty() || position_.host) return;
  const std::vector<int> hosts = posed_hosts(settings.pose_hosts, position_.size);
  position_.exchange = nullptr;
  if (hosts.back() == 0) return;

  settings_ = settings;
  settings_.on_failure = nullptr;
  // Its hub has the name of host 0's, so a rank that does not pose comes to it, and is told so.
  lobby_ = std::make_unique<Member>(id, Position{.rank = position_.rank, .size = position_.size, .host = 0},
                                    settings_);
  // A launcher's id may be guessed by another user, who could reach the links where the hub is closed to
  // them.
  id_ = lobby_->gather({.kind = Call::Kind::start}, Id::create()).front();
  std::vector<int> ranks(hosts.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  exchange_ = std::make_unique<LobbyExchange>(*lobby_, std::move(ranks));
  position_.exchange = exchange_.get();
  position_.host = hosts[static_cast<std::size_t>(position_.rank)];
  // The hosts share the machine's devices.
  position_.local_rank = position_.local_rank.value_or(position_.rank);
}

}  // namespace peerloom::group
