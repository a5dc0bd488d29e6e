#include "execute/executor.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "base/names.hpp"
#include "execute/sample_plans.hpp"
#include "plan/verify.hpp"
#include "support/fixture.hpp"
#include "tune/reference.hpp"

namespace peerloom::execute {
namespace {

class Executors : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { test::require_device(GetParam()); }

  /// Runs the plan on a thread per rank, with messages of no round to very many.
  static void expect_exact(const plan::Plan& plan, int max_blocks) {
    ASSERT_TRUE(plan::verify(plan).sound());
    Settings settings;
    settings.backend = GetParam();
    settings.timeout = std::chrono::seconds(30);
    settings.staging_bytes = 1 << 20;
    settings.max_blocks = max_blocks;
    const Id id = Id::create();
    std::vector<std::jthread> threads;
    threads.reserve(plan.steps.size());
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      threads.emplace_back([&, rank] {
        group::Member member(id, {.rank = rank, .size = plan.ranks()}, settings);
        EXPECT_NO_THROW(run_rank(member, plan));
      });
    }
  }

 private:
  static void run_rank(group::Member& member, const plan::Plan& plan) {
    backend::Device& device = backend::open(GetParam(), 0);
    const auto queue = device.create_queue();
    const auto heap = std::make_shared<group::SymmetricHeap>(
        member, device, group::make_provider(member, device), queue->stream());
    const auto executor =
        device.accelerator() != nullptr
            ? make_device_executor(member, *heap, *device.accelerator(), queue->stream(), member.size())
            : make_cpu_executor(member, *heap);
    group::Call call{
        .kind = group::Call::Kind::collective, .collective = plan.collective, .type = DataType::float32};
    const auto routine = executor->prepare(plan, call);

    for (const std::size_t count : {0, 1, 1000, 3'000'017, 33}) {
      std::vector<float> input(count);
      std::vector<float> output(count * output_blocks(plan.collective, plan.ranks()));
      const auto in = device.allocate(View(input).bytes());
      const auto out = device.allocate(View(output).bytes());
      tune::fill(input, count, member.rank(), 0, tune::Data::moderate);
      executor->copy(in->bytes().data(), input.data(), View(input).bytes(), {});
      call.count = count;
      routine->run({.call = call,
                    .input = in->bytes().data(),
                    .output = out->bytes().data(),
                    .block_bytes = count * 4});
      executor->copy(output.data(), out->bytes().data(), View(output).bytes(), {});
      const tune::Expected expected{plan.collective, Reduce::sum, member.rank(),
                                    plan.ranks(),    count,       tune::Data::moderate};
      EXPECT_EQ(tune::count_wrong(output, expected), 0) << count << " elements on rank " << member.rank();
    }
  }
};

TEST_P(Executors, RunRanksWhoseStepsDiffer) {
  expect_exact(samples::all_reduce_through_rank_0(3), 4);
  expect_exact(samples::all_reduce_through_rank_0(3, {.pipelined = true}), 4);
  expect_exact(samples::all_reduce_through_rank_0(3, {.protocol = plan::Protocol::packets}), 4);
}

TEST_P(Executors, KeepAPlanWithPacketsToOneRoundAndItsStagesInOrder) {
  expect_exact(samples::all_reduce_in_one_round(), 4);
}

TEST_P(Executors, RunSeveralWorkersWithCredits) { expect_exact(samples::all_gather_with_credits(), 5); }

TEST_P(Executors, FoldWorkersOntoOneBlock) { expect_exact(samples::all_gather_with_credits(), 1); }

INSTANTIATE_TEST_SUITE_P(Backends, Executors, testing::Values(Backend::cpu, Backend::cuda, Backend::sycl),
                         [](const auto& backend) { return std::string(name_of(backend.param)); });

}  // namespace
}  // namespace peerloom::execute
