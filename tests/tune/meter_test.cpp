// Faulty collectives are measured, to show that the meter would catch the library's own.

#include "tune/meter.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <future>
#include <thread>
#include <vector>

#include "ops/engine.hpp"
#include "peerloom/error.hpp"

namespace peerloom::tune {
namespace {

constexpr int ranks = 3;
constexpr std::size_t bytes = 1200;

using Contender = std::function<void(ops::Engine&, const ops::Request&)>;

void on_each_rank(Backend backend, const std::function<void(ops::Engine&)>& body) {
  const Id id = Id::create();
  const Settings settings = resolve({.backend = backend, .timeout = std::chrono::seconds(60)});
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

void run_as_it_is(ops::Engine& engine, const ops::Request& request) { engine.run(request); }

/// Rank 0's row.
Row measure(const Workload& workload, const Contender& call, Backend backend = Backend::cpu) {
  Row result;
  on_each_rank(backend, [&](ops::Engine& engine) {
    Meter meter(engine, workload, bytes);
    const Row row = meter.measure(bytes, [&](const ops::Request& request) { call(engine, request); });
    if (engine.rank() == 0) result = row;
  });
  return result;
}

/// The faults of a sound collective after which the last rank changes one byte, at `offset` from a buffer.
Faults with_damage(const Workload& workload, bool of_input, std::ptrdiff_t offset) {
  const auto call = [&](ops::Engine& engine, const ops::Request& request) {
    void* const buffer = of_input ? const_cast<void*>(request.input.data) : request.output.data;
    std::byte& victim = static_cast<std::byte*>(buffer)[offset];
    engine.run(request);
    if (engine.rank() == ranks - 1) victim = static_cast<std::byte>(static_cast<int>(victim) + 1);
  };
  return measure(workload, call).faults;
}

TEST(Meter, FindsNoFaultInTheLibrarysCollectives) {
  for (const Collective collective : values_of<Collective>()) {
    for (const Buffers buffers : values_of<Buffers>()) {
      for (const bool in_place : {false, true}) {
        const Workload workload{
            .collective = collective, .buffers = buffers, .in_place = in_place, .root = 1};
        const Row row = measure(workload, run_as_it_is);
        EXPECT_EQ(row.faults, Faults{}) << name_of(collective) << ' ' << name_of(buffers) << ' ' << in_place;
        EXPECT_EQ(row.count,
                  input_blocks(collective, ranks) * output_blocks(collective, ranks) == 1 ? 300U : 100U);
      }
    }
  }
}

TEST(Meter, CatchesAWrongElement) {
  EXPECT_EQ(with_damage({}, false, bytes - 4), Faults{.output = 1});
  EXPECT_EQ(with_damage({.collective = Collective::all_gather, .in_place = true}, false, 0),
            Faults{.output = 1});
}

TEST(Meter, CatchesADamagedGuard) {
  EXPECT_EQ(with_damage({}, false, bytes), Faults{.guard = 1});
  EXPECT_EQ(with_damage({}, false, -1), Faults{.guard = 1});
  EXPECT_EQ(with_damage({}, true, -1), Faults{.guard = 1});
  EXPECT_EQ(with_damage({.in_place = true}, true, bytes), Faults{.guard = 1});
}

TEST(Meter, CatchesAChangedInput) {
  EXPECT_EQ(with_damage({}, true, 5), Faults{.input = 1});
  EXPECT_EQ(with_damage({.collective = Collective::reduce_scatter, .in_place = true}, true, 5),
            Faults{.input = 1});
}

TEST(Meter, CatchesAnotherRootAndAForgottenFactor) {
  const Row rooted = measure({.collective = Collective::broadcast, .root = 1},
                             [](ops::Engine& engine, ops::Request request) {
                               request.input = request.output;
                               request.root = 0;
                               engine.run(request);
                             });
  EXPECT_EQ(rooted.faults, Faults{.output = ranks * bytes / 4});
  EXPECT_EQ(measure({.scaled = true}, run_as_it_is).faults, Faults{});
  const Row scaled = measure({.scaled = true}, [](ops::Engine& engine, ops::Request request) {
    request.scale.reset();
    engine.run(request);
  });
  EXPECT_EQ(scaled.faults, Faults{.output = ranks * bytes / 4});
}

/// Each rank copies its input to its output, and says so if `states_result`.
Workload custom_copy(bool states_result) {
  plan::Plan copy{.name = "keep", .steps = {}, .custom = plan::CustomCollective{"identity"}};
  for (int rank = 0; rank < ranks; ++rank) {
    const plan::Chunk input{rank, plan::Buffer::input, 0};
    copy.steps.push_back(
        {{.sources = {input}, .destinations = {{rank, plan::Buffer::output, 0}}, .extent = input}});
    if (states_result) copy.custom->result.push_back({{input}});
  }
  return {.plan = std::make_shared<SoundPlan>(SoundPlan{{copy}, plan::verify(copy)})};
}

TEST(Meter, HoldsACustomCollectiveToWhatItStates) {
  EXPECT_EQ(measure(custom_copy(true), run_as_it_is).faults, Faults{});
  EXPECT_EQ(with_damage(custom_copy(true), false, bytes - 4), Faults{.output = 1});
  EXPECT_EQ(with_damage(custom_copy(false), true, 0), Faults{.input = 1});
}

TEST(Meter, CatchesAnUnwrittenOutput) {
  const Row row = measure({.type = DataType::uint8}, [](ops::Engine&, const ops::Request&) {});
  EXPECT_EQ(row.faults, Faults{.output = ranks * bytes});
}

TEST(Meter, CatchesAWarmCallThatRepeatsAnOldResult) {
  std::vector<std::vector<std::byte>> old(ranks, std::vector<std::byte>(bytes));
  std::vector<int> calls(ranks);
  const Row row = measure({}, [&](ops::Engine& engine, const ops::Request& request) {
    // Three calls may come between the first and those that are timed.
    if (++calls[engine.rank()] <= 5) {
      engine.run(request);
      std::memcpy(old[engine.rank()].data(), request.output.data, bytes);
    }
    std::memcpy(request.output.data, old[engine.rank()].data(), bytes);
  });
  EXPECT_EQ(row.faults, Faults{.output = ranks * bytes / 4});
}

TEST(Meter, CatchesAGraphThatDoesNothing) {
  try {
    backend::device_count(Backend::cuda);
  } catch (const Unavailable& error) {
    GTEST_SKIP() << error.what();
  }
  const auto only_outside_graphs = [](ops::Engine& engine, const ops::Request& request) {
    if (engine.device().accelerator()->capture_id(*request.stream) == 0) engine.run(request);
  };
  for (const bool in_place : {false, true}) {
    EXPECT_EQ(measure({.in_place = in_place}, run_as_it_is, Backend::cuda).faults, Faults{});
    EXPECT_GT(measure({.in_place = in_place}, only_outside_graphs, Backend::cuda).faults.output, 0U);
  }
}

TEST(Meter, ReportsTheSlowestRank) {
  const Row row = measure({}, [](ops::Engine& engine, const ops::Request&) {
    if (engine.rank() == 1) std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
  EXPECT_GE(row.time_us, 100);
}

TEST(Meter, RefusesSizesThatItHasNoRoomFor) {
  on_each_rank(Backend::cpu, [](ops::Engine& engine) {
    EXPECT_THROW(Meter(engine, {}, std::size_t{1} << 48), OutOfMemory);
    EXPECT_THROW(Meter(engine, {}, bytes).measure(2 * bytes), InvalidArgument);
  });
}

}  // namespace
}  // namespace peerloom::tune
