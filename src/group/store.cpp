#include "peerloom/store.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom {
namespace {

double seconds(std::chrono::milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Store::~Store() = default;

/// Each exchange has keys of its own. They are counted per rank, since threads may share this object.
std::string Store::next_prefix(int rank) {
  const std::scoped_lock lock(mutex_);
  return fmt::format("peerloom/{}/", exchanges_[rank]++);
}

std::string Store::broadcast(int rank, const std::string& value, std::chrono::milliseconds timeout) {
  const std::string key = next_prefix(rank) + "0";
  if (rank == 0) {
    set(key, value);
    return value;
  }
  if (!wait(key, timeout)) {
    throw Timeout(fmt::format("rank {} waited {:g} s at the store for rank 0, which did not arrive", rank,
                              seconds(timeout)));
  }
  return get(key);
}

std::vector<std::string> Store::all_gather(int rank, int size, const std::string& value,
                                           std::chrono::milliseconds timeout) {
  using std::chrono::milliseconds;
  if (rank < 0 || rank >= size)
    throw InvalidArgument(fmt::format("there is no rank {} among {} ranks", rank, size));
  const std::string prefix = next_prefix(rank);
  set(prefix + std::to_string(rank), value);

  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> values;
  std::vector<int> missing;
  for (int peer = 0; peer < size; ++peer) {
    const std::string key = prefix + std::to_string(peer);
    const auto spent = std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start);
    if (wait(key, std::max(timeout - spent, milliseconds(0)))) {
      values.push_back(get(key));
    } else {
      missing.push_back(peer);
    }
  }
  if (!missing.empty()) {
    throw Timeout(fmt::format("rank {} waited {:g} s at the store for {}, which did not arrive", rank,
                              seconds(timeout), format_ranks(missing)));
  }
  return values;
}

void Store::barrier(int rank, int size, std::chrono::milliseconds timeout) {
  all_gather(rank, size, "here", timeout);
}

}  // namespace peerloom
