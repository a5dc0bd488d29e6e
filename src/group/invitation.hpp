#pragma once

#include <memory>
#include <optional>

#include "group/hosts/exchange.hpp"
#include "group/hosts/key.hpp"
#include "group/member.hpp"

namespace peerloom::group {

/// What every way of starting comes down to. Keep it until the `Member` that it is for has been made.
struct Invitation {
  Id id;
  Position position;
  /// For a group that may span hosts. `position` points to it.
  std::unique_ptr<Exchange> exchange{};

  // These are collective, and mean what `Group`'s do.

  static Invitation from_environment(const Settings& settings);
  static Invitation from_id(const Id& id, int rank, int size, const Settings& settings);
  static Invitation from_store(Store& store, int rank, int size, const Settings& settings);
  /// Nothing for a negative colour. The others must join their subgroups next.
  static std::optional<Invitation> split(Member& parent, int color, int key);

  /// For some ranks of `parent`, in their new order, which have agreed on a name. It has no exchange.
  static Invitation within(const Member& parent, const std::vector<int>& ranks, const Nonce& name);
};

}  // namespace peerloom::group
