#include <fmt/core.h>
#include <gmock/gmock.h>

#include "api/internals.hpp"
#include "base/names.hpp"
#include "peerloom/autotune.hpp"
#include "support/fixture.hpp"
#include "support/temporary_folder.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"
#include "support/tuning.hpp"

namespace peerloom::test {
namespace {

using testing::HasSubstr;

PEERLOOM_RANK_SUITE(TuningFiles, cpu_modes);
PEERLOOM_RANK_SUITE(TunedPlans, thread_modes);
PEERLOOM_RANK_SUITE(Autotune, (std::array{cpu_threads, cuda_threads}));

constexpr std::size_t any_size = std::size_t{1} << 40;

std::string chosen(Group& group, void* memory, std::size_t count, DataType type = DataType::float32) {
  const View data(memory, count, type);
  return std::string(Internals::engine(group).algorithm_for({.input = data, .output = data}));
}

std::string chosen_for_plain(Group& group, DataType type = DataType::float32) {
  const Buffer memory = group.device().allocate(mib);
  return chosen(group, memory.data(), mib / 4, type);
}

/// Gives the rank a file of its own, by which `algorithm` serves every plain all-reduce on so many CPU ranks.
void give_file(Rank& rank, const std::string& algorithm, int ranks) {
  const ops::Hardware hardware{backend::open(Backend::cpu, 0).name(), Backend::cpu, {ranks}};
  ops::TuningFile file;
  for (const DataType type : {DataType::float32, DataType::int32})
    file.add({{.hardware = hardware, .type = type}, 0, any_size, ops::Recipe{.algorithm = algorithm}});
  rank.options().tuning = fmt::format("{}/{}.json", rank.folder(), rank.number());
  rank.options().log = LogLevel::off;
  write_file(rank.options().tuning.value_or(""), file.json() + std::string(5'000, ' '));
}

TEST_P(TuningFiles, ThatDifferGiveWayToRankZeros) {
  launch(4, [](Rank& rank) {
    if (rank.number() < 2) give_file(rank, rank.number() == 0 ? "one_shot" : "two_shot_packets", 4);
    if (rank.number() == 2) rank.options().tuning = rank.folder() + "/missing.json";
    Group group = rank.join();
    EXPECT_EQ(chosen_for_plain(group), "one_shot");
    EXPECT_TRUE(Trial(group, mib).run({.count = 100'003}));
  });
}

TEST_P(TuningFiles, ServeSubgroupsOfTheirLayout) {
  launch(4, [](Rank& rank) {
    if (rank.number() == 0) give_file(rank, "one_shot", 2);
    rank.options().log = LogLevel::off;
    Group group = rank.join();
    EXPECT_NE(chosen_for_plain(group), "one_shot");
    std::optional<Group> pair = group.split(rank.number() / 2);
    if (!pair) FAIL();
    EXPECT_EQ(chosen_for_plain(*pair), "one_shot");
    EXPECT_TRUE(Trial(*pair, mib).run({.count = 100'003}));
  });
}

TEST_P(TuningFiles, ChangeBitsOnlyIfEveryRankAllowsIt) {
  for (const int allowing : {2, 3}) {
    launch(3, [allowing](Rank& rank) {
      give_file(rank, "ring", 3);
      if (rank.number() < allowing) rank.options().reduction_order = ReductionOrder::any;
      Group group = rank.join();
      EXPECT_EQ(chosen_for_plain(group) == "ring", allowing == 3);
      EXPECT_EQ(chosen_for_plain(group, DataType::int32), "ring");
    });
  }
}

TEST_P(TuningFiles, ThatCannotServeAreAnErrorOnEveryRank) {
  launch(2, [](Rank& rank) {
    if (rank.number() == 0) rank.options().tuning = rank.folder() + "/missing.json";
    EXPECT_TRUE(throws<InvalidArgument>([&] { rank.join(); }, {"cannot read", "missing.json"}));
  });
  launch(2, [](Rank& rank) {
    give_file(rank, "two_shot_direct", 2);
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { rank.join(); }, {"0.json: entries[0] cannot run", "plain buffers"}));
  });
}

TEST_P(TunedPlans, AreExactAtAnyCountInAnyGeometry) {
  run(3, [](Group& group) {
    Trial trial(group, mib);
    const int workers = on_gpu() ? 3 : 0;
    force(group, false,
          {.algorithm = "two_shot_staged",
           .workers = workers,
           .threads = 128,
           .replicas = 3,
           .piece_bytes = 1'000});
    force(group, true, {.algorithm = "one_shot", .piece_bytes = 8 << 10});
    for (const Memory memory : memories) {
      for (const std::size_t count : {0, 1, 1'001, 250'007})
        EXPECT_TRUE(trial.run(Call{.count = count, .in_place = count == 1'001}.in(memory)));
    }
  });
}

TEST_P(TunedPlans, LetRanksMixKindsOfBufferInSmallMessagesAndNeverSilentlyInLargeOnes) {
  run(2, [](Group& group) {
    Trial trial(group, 4 * mib);
    force(group, false, {.algorithm = "two_shot_packets"});
    force(group, true, {.algorithm = "two_shot_direct"});
    const Memory memory = group.rank() == 0 ? Memory::plain : Memory::symmetric;
    EXPECT_TRUE(trial.run(Call{.count = 4}.in(memory)));
    trial.prepare(Call{.count = mib}.in(memory));
    EXPECT_TRUE(throws<Mismatch>([&] { trial.call(); }, {"tuned plan"}));
  });
}

TEST_P(Autotune, GivesAllRanksOneResultWhichTheGroupThenFollows) {
  run(2, [](Group& group, Rank& rank) {
    const std::string file = rank.folder() + "/tuning.json";
    force(group, false, {.algorithm = "two_shot_packets", .protocol = Protocol::signals, .piece_bytes = 128});
    const TuningResult result = autotune(
        group, {.min_bytes = mib, .max_bytes = mib, .file = file, .time_limit = std::chrono::hours(1)});
    EXPECT_TRUE(result.complete);
    EXPECT_THAT(result.dropped, testing::IsEmpty());
    ASSERT_EQ(result.sizes.size(), 2U);
    EXPECT_LE(result.sizes[0].tuned_us, result.sizes[0].default_us);
    const std::string name = chosen_for_plain(group);
    EXPECT_THAT(result.sizes[0].choice + " ", testing::StartsWith(name + " "));
    EXPECT_THAT(read_file(file), HasSubstr("\"min_bytes\": 1048576"));
    Trial trial(group, mib);
    for (const Memory memory : memories) EXPECT_TRUE(trial.run(Call{.count = mib / 4}.in(memory)));
  });
}

TEST_P(Autotune, StopsOnAllRanksWhenOneSaysSo) {
  run(2, [](Group& group) {
    const auto progress = [&](double done) { return group.rank() == 0 || done == 0; };
    const TuningResult result = autotune(group, {.max_bytes = kib, .progress = progress});
    EXPECT_FALSE(result.complete);
    EXPECT_EQ(result.sizes.size(), 1U);
    group.barrier();
  });
}

TEST_P(Autotune, RefusesWhatItCannotDoAndLeavesTheGroupUsable) {
  run(2, [](Group& group) {
    const auto refuses = [&](const TuningOptions& options, const std::string& phrase) {
      return throws<InvalidArgument>([&] { autotune(group, options); }, {phrase});
    };
    EXPECT_TRUE(refuses({.collectives = {Collective::broadcast}}, "not for broadcast"));
    EXPECT_TRUE(refuses({.factor = group.rank() == 0 ? 4U : 1U}, "a factor of 2 or more"));
    EXPECT_TRUE(refuses({.factor = group.rank() == 0 ? 4U : 8U}, "different things"));
    EXPECT_TRUE(refuses({.plans = {Plan::built_in(Collective::all_reduce, "ring", 3)}}, "is for 3 ranks"));
    EXPECT_TRUE(refuses({.file = "/nonexistent/t.json"}, "cannot write"));
    EXPECT_TRUE(refuses({.progress = [](double) -> bool { throw InvalidArgument("mine"); }}, "mine"));
    group.barrier();
  });
}

}  // namespace
}  // namespace peerloom::test
