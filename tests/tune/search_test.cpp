// The search on a real group, with times and faults that the tests make up.

#include "tune/search.hpp"

#include <gmock/gmock.h>

#include <future>
#include <set>

#include "algorithms/catalog.hpp"
#include "execute/device/emit.hpp"
#include "peerloom/error.hpp"
#include "tune/meter.hpp"

namespace peerloom::tune {
namespace {

using ops::Recipe;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr int ranks = 3;
constexpr std::size_t size = 3 << 18;
constexpr Sizes cell{size / 2, size * 2};

void on_each_rank(const Options& options, const std::function<void(ops::Engine&)>& body) {
  const Id id = Id::create();
  Settings settings = resolve(options);
  settings.backend = Backend::cpu;
  settings.timeout = std::chrono::seconds(60);
  std::vector<std::future<void>> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.push_back(std::async(std::launch::async, [&, rank] {
      ops::Engine engine(id, {rank, ranks, rank}, settings);
      body(engine);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

/// What a tuned candidate does at a size. The default takes 100 µs.
struct Behaviour {
  double time_us = 200;
  bool wrong = false;
  bool compiles = true;
};
using Script = std::function<Behaviour(const Recipe& recipe, std::size_t bytes)>;

class FakeProbe final : public Probe {
 public:
  explicit FakeProbe(Behaviour behaviour) : behaviour_(behaviour) {}
  void warm() override {
    if (!behaviour_.compiles) throw Error("no kernel");
  }
  Faults check() override {
    checked_ = !behaviour_.wrong;
    return {.output = behaviour_.wrong ? 7U : 0U};
  }
  double sample(double /*microseconds*/) override {
    EXPECT_TRUE(checked_);
    return behaviour_.time_us;
  }

 private:
  Behaviour behaviour_;
  bool checked_ = false;
};

struct Found {
  Contest contest;
  std::vector<std::string> dropped;

  std::set<std::string> algorithms() const {
    std::set<std::string> names;
    for (const Timing& timing : contest.timings) names.insert(timing.recipe.algorithm);
    return names;
  }
};

Found search(const Script& script, const Workload& workload = {}, const Options& options = {}) {
  Found found;
  on_each_rank(options, [&](ops::Engine& engine) {
    const Meter meter(engine, workload, cell.most);
    Pace pace(engine, 1e6, Pace::weight_of(size), {});
    Found own;
    Search search(
        engine, workload, {}, pace,
        [&](std::size_t bytes) { return engine.collectives().default_for(meter.request(bytes)); },
        [&](std::size_t bytes, Numbered plan) {
          const auto* tuned = engine.collectives().tuned_plans().find(plan.algorithm);
          return std::make_unique<FakeProbe>(tuned != nullptr ? script(tuned->recipe, bytes)
                                                              : Behaviour{100});
        },
        [&](const Recipe& recipe, std::string_view reason) {
          own.dropped.push_back(recipe.label().append(": ").append(reason));
        });
    own.contest = search.run(size, cell, {});
    engine.barrier();
    if (engine.rank() == 0) found = own;
  });
  return found;
}

Behaviour slow(const Recipe& /*recipe*/, std::size_t /*bytes*/) { return {}; }

TEST(Search, FindsAnAlgorithmAndThenItsGeometry) {
  const Found found = search([](const Recipe& recipe, std::size_t) {
    return Behaviour{recipe.algorithm != "one_shot" ? 200.0 : recipe.piece_bytes == 32 << 10 ? 50 : 120};
  });
  EXPECT_EQ(found.contest.winner.recipe.label(), "one_shot (piece 32 KiB)");
  EXPECT_EQ(std::pair(found.contest.won.least, found.contest.won.most), std::pair(cell.least, cell.most));
}

TEST(Search, GivesAWinnerOnlyTheSizesAtWhichItWins) {
  const Found found = search([](const Recipe& recipe, std::size_t bytes) {
    return Behaviour{recipe.label() == "one_shot" && bytes <= size ? 50.0 : 200};
  });
  EXPECT_EQ(std::pair(found.contest.won.least, found.contest.won.most), std::pair(cell.least, size));
}

TEST(Search, DropsWhatFailsHoweverFastItIs) {
  const Found found = search([](const Recipe& recipe, std::size_t) {
    if (recipe.algorithm == "one_shot") return Behaviour{.time_us = 1, .wrong = true};
    return recipe.algorithm == "one_shot_packets" ? Behaviour{.time_us = 1, .compiles = false} : Behaviour{};
  });
  EXPECT_FALSE(found.contest.replaced);
  EXPECT_THAT(found.dropped,
              ElementsAre("one_shot_packets: no kernel", HasSubstr("wrong output elements 7")));
  EXPECT_THAT(found.algorithms(), Not(Contains("one_shot")));
}

TEST(Search, DropsAWinnerThatIsWrongAtTheEdgeOfItsRange) {
  const Found found = search([](const Recipe& recipe, std::size_t bytes) {
    return recipe.label() == "one_shot" ? Behaviour{.time_us = 1, .wrong = bytes > size} : Behaviour{};
  });
  EXPECT_FALSE(found.contest.replaced);
  EXPECT_EQ(found.dropped.size(), 1U);
}

TEST(Search, TriesAnotherOrderOnlyWhereNoBitChangesOrThatIsAllowed) {
  EXPECT_THAT(search(slow).algorithms(), Not(Contains("ring")));
  EXPECT_THAT(search(slow, {.type = DataType::int32}).algorithms(), Contains("ring"));
  EXPECT_THAT(search(slow, {}, {.reduction_order = ReductionOrder::any}).algorithms(), Contains("ring"));
}

TEST(Search, VariesOnlyWhatApplies) {
  const Found found = search(slow, {.buffers = Buffers::symmetric});
  EXPECT_THAT(found.algorithms(), Contains("two_shot_direct"));
  for (const auto& [recipe, time_us] : found.contest.timings) {
    EXPECT_EQ(recipe.threads + recipe.replicas + recipe.workers, 0) << recipe.label();
    EXPECT_TRUE(recipe.algorithm != "two_shot_direct" || recipe.changes().empty()) << recipe.label();
  }
  EXPECT_THAT(search(slow).algorithms(), Not(Contains("two_shot_direct")));
}

/// Each neighbour of each algorithm, as a GPU would have them, must give right results here too.
void run_neighbours(ops::Engine& engine, const Workload& workload, std::set<Dimension>& seen) {
  constexpr std::size_t bytes = 3 << 16;
  Meter meter(engine, workload, bytes);
  Space space(engine, workload, 16, {}, [](const Recipe& recipe, std::string_view reason) {
    ADD_FAILURE() << recipe.label() << ": " << reason;
  });
  ops::TunedPlans& plans = engine.collectives().tuned_plans();
  const auto usual = engine.collectives().default_for(meter.request(bytes));
  for (const Recipe& recipe : space.algorithms(usual.symmetric, usual.algorithm)) {
    for (const Dimension dimension : values_of<Dimension>()) {
      const std::vector<Recipe> neighbours = space.neighbours(recipe, dimension, bytes / ranks);
      if (neighbours.empty()) continue;
      seen.insert(dimension);
      const Recipe& last = neighbours.back();
      EXPECT_EQ(meter.probe(bytes, {plans.add(last), plans.prove(last).rank_order})->check(), Faults{})
          << last.label();
    }
  }
}

TEST(Space, OfAGpuHasEveryDimensionAndOnlySoundPlans) {
  on_each_rank({}, [](ops::Engine& engine) {
    std::set<Dimension> seen;
    for (const Collective collective : values_of<Collective>()) {
      if (!is_rooted(collective))
        run_neighbours(engine, {.collective = collective, .buffers = Buffers::symmetric}, seen);
    }
    EXPECT_EQ(seen.size(), values_of<Dimension>().size());
  });
}

TEST(Space, NeedsOneMoreKernelForAllGeometries) {
  on_each_rank({}, [](ops::Engine& engine) {
    Space space(engine, {}, 16, {}, {});
    ops::TunedPlans& plans = engine.collectives().tuned_plans();
    const auto source_of = [&](const Recipe& recipe) {
      return execute::emit_kernel(ops::TunedPlans::plan_of({recipe, &plans.prove(recipe)}), engine.rank(),
                                  DataType::float32, Reduce::sum);
    };
    const Recipe staged{.algorithm = "two_shot_staged"};
    // Smaller blocks share a kernel whose threads have more registers.
    const std::vector<Recipe> smaller = space.neighbours(staged, Dimension::threads, size);
    ASSERT_EQ(smaller.size(), 2U);
    EXPECT_EQ(source_of(smaller[0]), source_of(smaller[1]));
    for (const Dimension dimension : {Dimension::replicas, Dimension::piece}) {
      const std::vector<Recipe> neighbours = space.neighbours(staged, dimension, size);
      EXPECT_FALSE(neighbours.empty());
      for (const Recipe& recipe : neighbours)
        EXPECT_EQ(source_of(recipe), source_of(staged)) << recipe.label();
    }
  });
}

TEST(Order, IsEqualJustForPlansThatNestTheirSumsAlike) {
  const auto order = [](std::string_view name, const std::vector<int>& hosts) {
    return plan::order_of(algorithms::find(Collective::all_reduce, name).build_on(hosts));
  };
  const std::vector<int> one{0, 0, 0, 0};
  const std::vector<int> two{0, 0, 1, 1};
  EXPECT_EQ(order("one_shot", one), order("two_shot_direct", one));
  EXPECT_NE(order("one_shot", one), order("ring", one));
  EXPECT_NE(order("one_shot", one), order("tree", one));
  EXPECT_EQ(order("hierarchical_packets", two), order("hierarchical_pipelined", two));
  EXPECT_NE(order("hierarchical_packets", two), order("one_shot", two));
}

}  // namespace
}  // namespace peerloom::tune
