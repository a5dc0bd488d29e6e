#include "group/hosts/exchange.hpp"

#include "group/hosts/start.hpp"
#include "group/member.hpp"

// `StoreExchange` is in group/store.cpp, beside the exchanges that `Store` offers its users.

namespace peerloom::group {

void GroupExchange::sit_out(Member& member) {
  GroupExchange nobody(member, {});
  for (int round = 0; round < rounds_of_start_up; ++round) nobody.all_gather("", {});
}

std::vector<std::string> GroupExchange::all_gather(const std::string& mine, const Tend& /*tend*/) {
  const std::vector<Value> all = member_.gather({.kind = Call::Kind::start}, Value(mine));
  std::vector<std::string> values;
  values.reserve(ranks_.size());
  for (const int rank : ranks_) values.push_back(all[static_cast<std::size_t>(rank)].text());
  return values;
}

void GroupExchange::check() { member_.check(); }

}  // namespace peerloom::group
