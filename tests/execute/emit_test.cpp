#include "execute/device/emit.hpp"
#include "execute/device/sources.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "algorithms/barrier.hpp"
#include "algorithms/catalog.hpp"
#include "backend/compiler.hpp"
#include "base/names.hpp"
#include "execute/device/formula.hpp"
#include "execute/device/packet_order.hpp"
#include "execute/sample_plans.hpp"
#include "kernel/cache.hpp"
#include "kernel/source.hpp"
#include "peerloom/error.hpp"
#include "plan/verify.hpp"

namespace peerloom::execute {
namespace {

using testing::HasSubstr;
using testing::Not;

std::optional<std::string> fit(const ByRank& values) { return fit_formula({&values, 1}); }

TEST(Formula, FindsConstantsRotationsAndMirrors) {
  EXPECT_EQ(fit({7, 7, 7}), "7");
  EXPECT_EQ(fit({0, 1, 2, 3}), "rank");
  EXPECT_EQ(fit({2, 3, 0, 1}), "(rank + 2) % 4");
  EXPECT_EQ(fit({5, 8, 11}), "5 + rank * 3");
  EXPECT_EQ(fit({1, 0, 3, 2}), "3 - (rank + 2) % 4");
  EXPECT_EQ(fit({std::nullopt, 1, 2, 3}), "rank");
  EXPECT_EQ(fit({0, 1, 0, 1}), std::nullopt);
}

TEST(Formula, FollowsAListInALineOrPicksFromIt) {
  const auto fit_list = [](const std::vector<ByRank>& values) { return fit_formula(values); };
  EXPECT_EQ(fit_list({{6, 6, 6}, {5, 5, 5}, {4, 4, 4}}), "6 - i");
  EXPECT_EQ(fit_list({{1, 2, 3, 0}, {2, 3, 0, 1}, {3, 0, 1, 2}}), "(rank + 1 + i) % 4");
  EXPECT_EQ(fit_list({{1, 2, 3, 0}, {0, 1, 2, 3}, {3, 0, 1, 2}}), "(rank + 5 - i) % 4");
  EXPECT_EQ(fit_list({{0, 1, 2}, {10, 11, 12}}), "i * 10 + rank");
  EXPECT_EQ(fit_list({{0, 0, 0}, {1, 1, 1}, {3, 4, 5}}), "pick(i, 0, 1, 3 + rank)");
  EXPECT_EQ(fit_list({{0, 0, 0, 0}, {0, 1, 0, 1}}), std::nullopt);
}

TEST(Emit, RanksShareTheSourceOfEveryDefaultAlgorithm) {
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    if (!algorithm.name.starts_with("one_shot") && !algorithm.name.starts_with("two_shot") &&
        algorithm.name != "direct" && algorithm.name != "staged") {
      continue;
    }
    if (is_rooted(algorithm.collective)) continue;
    for (const int ranks : {2, 3, 4, 5, 6, 7, 8, 19}) {
      const plan::Plan plan = algorithm.build(ranks);
      EXPECT_EQ(emit_kernel(plan, 0, DataType::float32, Reduce::sum),
                emit_kernel(plan, ranks - 1, DataType::float32, Reduce::sum))
          << algorithm.name << " for " << ranks;
    }
  }
}

TEST(Emit, RanksShareASourceWithFactorsWithCountsPerRankAndBesideARoot) {
  const auto build = [](Collective collective, const char* name) {
    return algorithms::find(collective, name).build(7, 2);
  };
  for (const char* name : {"one_shot_packets", "two_shot_staged", "two_shot_direct"}) {
    const plan::Plan plan = build(Collective::all_reduce, name);
    EXPECT_EQ(emit_scaled_kernel(plan, 0, DataType::float32), emit_scaled_kernel(plan, 6, DataType::float32))
        << name;
  }
  const plan::Plan staged = build(Collective::all_to_all, "staged");
  const plan::Plan direct = build(Collective::all_to_all, "direct");
  EXPECT_EQ(emit_uneven_kernel(staged, direct, 0, DataType::int8),
            emit_uneven_kernel(staged, direct, 6, DataType::int8));
  for (const Collective collective :
       {Collective::broadcast, Collective::reduce, Collective::gather, Collective::scatter}) {
    const plan::Plan plan = build(collective, "one_shot_packets");
    EXPECT_EQ(emit_kernel(plan, 0, DataType::int8, Reduce::sum),
              emit_kernel(plan, 6, DataType::int8, Reduce::sum))
        << name_of(collective);
  }
}

TEST(Emit, PacketsInOrderOfSenderLeaveAPlanSound) {
  for (const char* name : {"one_shot_packets", "two_shot_packets"}) {
    for (const int ranks : {1, 2, 5}) {
      const plan::Plan plan = algorithms::find(Collective::all_reduce, name).build(ranks);
      EXPECT_TRUE(plan::verify(with_packets_by_sender(plan)).sound()) << name << " for " << ranks;
    }
  }
  const plan::Plan plan = algorithms::find(Collective::all_reduce, "one_shot_packets").build(5);
  EXPECT_THAT(emit_kernel(plan, 0, DataType::float32, Reduce::sum), HasSubstr("w.packets(4)"));
}

TEST(Emit, RanksWithDifferentStepsGetASourceEach) {
  const plan::Plan plan = samples::all_reduce_through_rank_0(3);
  EXPECT_THAT(emit_kernel(plan, 0, DataType::int32, Reduce::sum), HasSubstr("w.reduce(Move<3, "));
  EXPECT_THAT(emit_kernel(plan, 1, DataType::int32, Reduce::sum), Not(HasSubstr("w.reduce(")));
}

TEST(Emit, APlansNameStaysOutOfTheSource) {
  plan::Plan plan = samples::all_reduce_through_rank_0(2);
  plan.name = "*/ #error named";
  EXPECT_THAT(emit_kernel(plan, 0, DataType::int32, Reduce::sum), Not(HasSubstr("named")));
}

/// Needs NVRTC, and no GPU.
class Compile : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      backend::compiler(Backend::cuda).version();
    } catch (const Unavailable& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static void expect_binary(const std::string& source, const char* kernel = plan_kernel_name) {
    const kernel::Bundle bundle =
        kernel::Cache::of(Backend::cuda)
            .build_for_targets(kernel::library_source(Backend::cuda, kernel, source), {GetParam()},
                               resolve({}));
    const std::string& binary = bundle.codes().front()->binary().code;
    EXPECT_TRUE(binary.starts_with("\177ELF"));
    EXPECT_NE(binary.find(std::string(".text.") + kernel), std::string::npos);
  }
};

TEST_P(Compile, EveryAlgorithm) {
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    SCOPED_TRACE(algorithm.name);
    // The root's kernel differs from the others', so the targets take turns at them.
    const int rank = GetParam() == std::string_view("sm_90") ? 0 : 1;
    expect_binary(emit_kernel(algorithm.build(3), rank, DataType::float32, Reduce::sum));
  }
}

TEST_P(Compile, PreMultipliedSumsAndCountsPerRank) {
  for (const char* name : {"one_shot_packets", "two_shot_direct", "ring"})
    expect_binary(
        emit_scaled_kernel(algorithms::find(Collective::all_reduce, name).build(3), 1, DataType::bfloat16));
  for (const Collective collective : {Collective::all_gather, Collective::all_to_all}) {
    const auto build = [&](const char* name) { return algorithms::find(collective, name).build(3); };
    expect_binary(emit_uneven_kernel(build("staged"), build("direct"), 1, DataType::float32));
  }
}

TEST_P(Compile, EveryTypeAndOperation) {
  std::size_t turn = 0;
  for (const DataType type : values_of<DataType>()) {
    for (const char* name : {"one_shot_packets", "two_shot_direct"}) {
      const Reduce op = values_of<Reduce>().at(turn++ % values_of<Reduce>().size());
      expect_binary(emit_kernel(algorithms::find(Collective::all_reduce, name).build(2), 0, type, op));
    }
  }
}

TEST_P(Compile, OneRankAndMoreThanABatchOfRanks) {
  for (const int ranks : {1, 11}) {
    for (const char* name : {"one_shot_packets", "two_shot_staged"}) {
      const plan::Plan plan = algorithms::find(Collective::all_reduce, name).build(ranks);
      expect_binary(emit_kernel(plan, 0, DataType::bfloat16, Reduce::average));
    }
  }
}

TEST_P(Compile, BarriersTransfersAndPlansOfSeveralWorkers) {
  expect_binary(transfer_source, transfer_kernel_name);
  expect_binary(exchange_source, exchange_kernel_name);
  expect_binary(short_halo_source, halo_kernel_name);
  expect_binary(halo_source, halo_kernel_name);
  expect_binary(halo_adjoint_source, halo_kernel_name);
  for (const plan::Plan& plan :
       {algorithms::barrier(1), algorithms::barrier(64), samples::all_gather_with_credits()}) {
    expect_binary(emit_kernel(plan, 0, DataType::uint8, Reduce::sum));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Compile, testing::Values("sm_80", "sm_90", "sm_100"),
                         [](const auto& target) { return std::string(target.param); });

}  // namespace
}  // namespace peerloom::execute
