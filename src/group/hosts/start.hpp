#pragma once

// The steps of start-up that only a group with an `Exchange` takes.

#include <vector>

#include "group/hosts/exchange.hpp"
#include "group/hosts/key.hpp"

namespace peerloom::group {

class Links;
struct Credentials;

/// How often a group that spans hosts uses its exchange: once in each function below.
inline constexpr int rounds_of_start_up = 2;

/// Each rank's host. Two ranks share one if they came to the same hub, here that of rank `centre`.
std::vector<int> find_hosts(Member& member, Exchange& exchange, int centre);

/// Gives `links` a connection to each remote rank. Returns a key that is this group's alone.
Key connect_hosts(Member& member, Exchange& exchange, const Credentials& credentials, Links& links);

}  // namespace peerloom::group
