#include "group/split.hpp"

#include <algorithm>
#include <bit>

#include "group/hosts/key.hpp"
#include "group/id.hpp"

namespace peerloom::group {

std::optional<Subgroup> split(Member& parent, int color, int key) {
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

  const bool spans_hosts = std::ranges::any_of(ranks, [&](int rank) { return parent.is_remote(rank); });
  if (parent.spans_hosts() && !spans_hosts) GroupExchange::sit_out(parent);
  if (color < 0) return std::nullopt;

  // Only the name is new. A new secret would have to cross the network.
  Credentials credentials = Credentials::of(parent.id());
  credentials.name = wishes.front().name;
  Subgroup subgroup{
      .id = std::bit_cast<Id>(credentials),
      .position = {.rank = static_cast<int>(std::ranges::find(ranks, parent.rank()) - ranks.begin()),
                   .size = static_cast<int>(ranks.size()),
                   .parent = &parent,
                   .host = parent.hosts()[static_cast<std::size_t>(parent.rank())]},
      .exchange = spans_hosts ? std::make_unique<GroupExchange>(parent, ranks) : nullptr};
  subgroup.position.exchange = subgroup.exchange.get();
  for (const int rank : ranks) subgroup.position.in_job.push_back(parent.rank_in_job(rank));
  return subgroup;
}

}  // namespace peerloom::group
