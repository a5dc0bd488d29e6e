#include "plan/lowering/reuse.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>

#include "plan/lowering/lists.hpp"
#include "plan/lowering/synchronize.hpp"

namespace peerloom::plan {
namespace {

/// Puts the operations in the order in which they run, which keeps their meaning. Returns their places.
std::vector<Place> sort_by_level(Dataflow& flow, const Schedule& schedule) {
  std::vector<int> order(flow.operations.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](int i) { return std::tuple(schedule.places[i].level, schedule.places[i].local); });
  std::vector<Operation> operations;
  std::vector<Place> places;
  operations.reserve(order.size());
  places.reserve(order.size());
  for (const int i : order) {
    operations.push_back(std::move(flow.operations[i]));
    places.push_back(schedule.places[i]);
  }
  flow.operations = std::move(operations);
  return places;
}

class Allocator {
 public:
  Allocator(Dataflow& flow, const Schedule& schedule)
      : flow_(flow),
        places_(sort_by_level(flow, schedule)),
        clocks_(clocks_of_one_round(schedule)),
        lives_(flow.ranks()),
        pools_(flow.ranks()) {}

  void run() {
    for_each_use([&](int operation, Chunk& chunk) { lists_.append(lives_[chunk].users, operation); });
    for_each_use([&](int operation, Chunk& chunk) {
      Life& life = lives_[chunk];
      if (!life.number) {
        life.number = take(pools_[chunk.rank], operation);
        const int last = lists_.back(life.users);
        pools_[chunk.rank].by_last_use.emplace(last, Tenant{life, places_[last]});
      }
      chunk.index = *life.number;
    });
  }

 private:
  /// Of a chunk as the program names it.
  struct Life {
    Lists::List users;
    std::optional<int> number;
  };

  /// All that a search asks of a chunk, so that turning one down takes no look-up.
  struct Tenant {
    Life life;
    Place last_use;
  };

  /// A rank's scratch.
  struct Pool {
    int size = 0;
    /// The latest chunk to be given each number.
    std::multimap<int, Tenant> by_last_use;
  };

  template <class Visit>
  void for_each_use(Visit visit) {
    for (int i = 0; i < std::ssize(flow_.operations); ++i) {
      Step& step = flow_.operations[i].step;
      for (auto* chunks : {&step.sources, &step.destinations}) {
        for (Chunk& chunk : *chunks) {
          if (chunk.buffer == Buffer::scratch) visit(i, chunk);
        }
      }
    }
  }

  bool is_over_before(int user, int writer) {
    // Only a reduce may write its own source.
    if (user == writer) return flow_.operations[writer].step.kind == Step::Kind::reduce;
    if (user > writer) return false;
    return knows_of(places_[writer], places_[user]);
  }

  bool knows_of(const Place& later, const Place& earlier) {
    return earlier.lane == later.lane || clocks_.orders({earlier, later});
  }

  int take(Pool& pool, int writer) {
    // The oldest are the likeliest. Trying all would take quadratic time where none will do.
    int tries = 64;
    for (auto it = pool.by_last_use.begin(); it != pool.by_last_use.end() && tries-- > 0; ++it) {
      if (it->first > writer) break;
      const auto [life, last_use] = it->second;
      if (!knows_of(places_[writer], last_use)) continue;
      if (lists_.find_if(life.users, [&](int user) { return !is_over_before(user, writer); })) continue;
      pool.by_last_use.erase(it);
      return *life.number;
    }
    return pool.size++;
  }

  Dataflow& flow_;
  std::vector<Place> places_;
  Clocks clocks_;
  Lists lists_;
  ChunkMap<Life> lives_;
  std::vector<Pool> pools_;
};

}  // namespace

void reuse_scratch(Dataflow& flow, const Schedule& schedule) { Allocator(flow, schedule).run(); }

}  // namespace peerloom::plan
