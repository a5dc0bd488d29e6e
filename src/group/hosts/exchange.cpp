#include "group/hosts/exchange.hpp"

#include <array>

#include "group/hosts/start.hpp"
#include "group/member.hpp"

// `StoreExchange` is in group/store.cpp, beside the exchanges that `Store` offers its users.

namespace peerloom::group {

void GroupExchange::sit_out(Member& member) {
  GroupExchange nobody(member, {});
  for (int round = 0; round < rounds_of_start_up; ++round) nobody.all_gather("", {});
}

std::vector<std::string> GroupExchange::all_gather(const std::string& mine, const Tend& /*tend*/) {
  struct Value {
    std::size_t length = 0;
    std::array<char, longest_value> bytes{};
  } own;
  own.length = mine.copy(own.bytes.data(), own.bytes.size());
  const std::vector<Value> all = member_.gather({.kind = Call::Kind::start}, own);
  std::vector<std::string> values;
  for (const int rank : ranks_) {
    const Value& value = all[static_cast<std::size_t>(rank)];
    values.emplace_back(value.bytes.data(), std::min(value.length, longest_value));
  }
  return values;
}

void GroupExchange::check() { member_.check(); }

}  // namespace peerloom::group
