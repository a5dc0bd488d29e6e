#include "peerloom/store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "base/text.hpp"
#include "group/hosts/exchange.hpp"
#include "peerloom/error.hpp"

namespace peerloom {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

std::string key_of(int size, std::uint64_t exchange, int rank) {
  return fmt::format("peerloom/{}/{}/{}", size, exchange, rank);
}

/// The first exchange in which this rank has set nothing. It is read from the table and not counted here,
/// since another object, or a process that had this rank in an earlier group, may have used the same table.
std::uint64_t next_exchange(Store& store, int rank, int size) {
  const auto used = [&](std::uint64_t exchange) {
    return store.wait(key_of(size, exchange, rank), milliseconds(0));
  };
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (; used(high); high = 2 * low) low = high + 1;
  while (low < high) {
    const std::uint64_t middle = low + (high - low) / 2;
    if (used(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Waits until `deadline`. With `tend` it does so in short spells, and calls that in between.
bool wait_until(Store& store, const std::string& key, Clock::time_point deadline,
                const group::Exchange::Tend& tend) {
  constexpr milliseconds spell(200);
  for (;;) {
    const auto left = std::max(std::chrono::ceil<milliseconds>(deadline - Clock::now()), milliseconds(0));
    if (!tend || left <= spell) return store.wait(key, left);
    if (store.wait(key, spell)) return true;
    tend();
  }
}

/// Sets this rank's value, and returns those of the first `wanted` ranks.
std::vector<std::string> exchange(Store& store, int rank, int size, const std::string& value, int wanted,
                                  milliseconds timeout, const group::Exchange::Tend& tend = {}) {
  if (rank < 0 || rank >= size)
    throw InvalidArgument(fmt::format("there is no rank {} among {} ranks", rank, size));
  const std::uint64_t number = next_exchange(store, rank, size);
  store.set(key_of(size, number, rank), value);

  constexpr milliseconds decades(1'000'000'000'000);  // Keeps the deadline clear of overflow.
  const Clock::time_point deadline = Clock::now() + std::min(timeout, decades);
  std::vector<std::string> values;
  std::vector<int> missing;
  for (int peer = 0; peer < (missing.empty() ? wanted : size); ++peer) {
    const std::string key = key_of(size, number, peer);
    if (wait_until(store, key, deadline, tend)) {
      values.push_back(store.get(key));
    } else {
      missing.push_back(peer);
    }
  }
  if (!missing.empty()) {
    throw Timeout(fmt::format("rank {} waited {:g} s at the store for {}, which did not arrive", rank,
                              std::chrono::duration<double>(timeout).count(), format_ranks(missing)));
  }
  return values;
}

}  // namespace

Store::~Store() = default;

std::string group::StoreExchange::broadcast(const std::string& mine) {
  return exchange(store_, rank_, size_, rank_ == 0 ? mine : "here", 1, timeout_).front();
}

std::vector<std::string> Store::all_gather(int rank, int size, const std::string& value,
                                           milliseconds timeout) {
  return exchange(*this, rank, size, value, size, timeout);
}

std::vector<std::string> group::StoreExchange::all_gather(const std::string& mine, const Tend& tend) {
  return exchange(store_, rank_, size_, mine, size_, timeout_, tend);
}

void Store::barrier(int rank, int size, milliseconds timeout) { all_gather(rank, size, "here", timeout); }

}  // namespace peerloom
