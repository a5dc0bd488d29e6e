#pragma once

#include <memory>
#include <vector>

#include "group/hosts/exchange.hpp"
#include "group/member.hpp"

namespace peerloom::group {

/// Each rank's host under `Options::pose_hosts`. Throws `InvalidArgument` if that does not fit the size.
std::vector<int> posed_hosts(const std::vector<int>& ranks_per_host, int size);

/// Where a rank starts from, once the posing setting is applied.
///
/// Ranks that pose first form a plain group on their one host, the lobby. It is their exchange, and ends
/// with their start-up.
class Pose {
 public:
  Pose(const Id& id, Position position, const Settings& settings);

  const Id& id() const { return id_; }
  const Position& position() const { return position_; }

 private:
  Id id_;
  Position position_;
  Settings settings_;
  std::unique_ptr<Member> lobby_;
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace peerloom::group
