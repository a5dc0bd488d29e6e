#include <gtest/gtest.h>

#include "backend/compiler.hpp"
#include "base/activation.hpp"
#include "kernel/cache.hpp"
#include "kernel/source.hpp"
#include "ops/fused/norm_kernels.hpp"
#include "ops/gemm/variant.hpp"

namespace peerloom::ops::gemm {
namespace {

using Engine = Variant::Engine;
using enum DataType;

constexpr Chip hopper{.capability = 90, .compute_units = 132};

Variant variant_for(const GemmOptions& plan, const Chip& chip, std::int64_t m, std::int64_t n,
                    std::int64_t k) {
  const auto matrix = [&](const Dimensions& shape) {
    return Tensor{nullptr, plan.type, shape, strides_of(shape)};
  };
  return choose_variant(problem_of({matrix({m, k}), matrix({k, n}), matrix({m, n})}, plan.type, true), plan,
                        chip);
}

TEST(GemmVariant, TakesTheBestEngineThatTheChipAndTheOperandsAllow) {
  EXPECT_EQ(variant_for({bfloat16}, hopper, 1, 64, 64).engine, Engine::hopper);
  EXPECT_EQ(variant_for({bfloat16}, hopper, 64, 64, 63).engine, Engine::warps);
  EXPECT_EQ(variant_for({bfloat16}, hopper, 63, 1, 64).engine, Engine::warps);
  EXPECT_EQ(variant_for({bfloat16}, hopper, 64, 64, 0).engine, Engine::warps);
  EXPECT_EQ(variant_for({float16}, {.capability = 100}, 64, 64, 64).engine, Engine::warps);
  EXPECT_EQ(variant_for({float16}, {.capability = 75}, 64, 64, 64).engine, Engine::plain);
  EXPECT_EQ(variant_for({float32}, hopper, 64, 64, 64).engine, Engine::plain);
  EXPECT_EQ(variant_for({.tf32 = true}, hopper, 64, 64, 64).engine, Engine::warps);
}

TEST(GemmVariant, TakesLargeTilesWhileTheyFillTheChip) {
  const Variant large = variant_for({bfloat16}, hopper, 8192, 8192, 8192);
  EXPECT_EQ(large.tile, (Tile{128, 256}));
  EXPECT_EQ(large.cluster, 2);
  EXPECT_EQ(variant_for({bfloat16}, hopper, 16, 8192, 8192).tile, (Tile{64, 64}));
}

/// Needs NVRTC, and no GPU.
TEST(GemmVariant, CompilesForEveryEngineTileAndActivation) {
  try {
    backend::compiler(Backend::cuda).version();
  } catch (const Unavailable& error) {
    GTEST_SKIP() << error.what();
  }
  std::size_t turn = 0;
  const auto expect_binary = [&](const char* target, Engine engine, DataType type, Tile tile, int cluster = 1,
                                 std::optional<Fusion> fusion = {}) {
    ++turn;
    const GemmOptions plan{type, values_of<Activation>().at(turn % values_of<Activation>().size())};
    const std::string text = source_of({engine, tile, cluster, turn % 2 == 0, turn / 2 % 2 == 0, fusion,
                                        fusion ? static_cast<int>(turn * turn % 37 + 1) : 1},
                                       plan);
    const kernel::Bundle bundle =
        kernel::Cache::of(Backend::cuda)
            .build_for_targets(kernel::library_source(Backend::cuda, kernel_name, text), {target},
                               resolve({}));
    const backend::Binary& binary = bundle.codes().front()->binary();
    // The assembler says so if it has to run Hopper's products one by one.
    EXPECT_EQ(binary.log, "") << text;
    namespace layout = detail::gemm;
    const std::array bytes{sizeof(Problem), sizeof(layout::hopper::Launch), sizeof(layout::FusedLaunch),
                           sizeof(layout::hopper::FusedLaunch)};
    EXPECT_EQ(binary.kernels.at(0).parameters.at(0).bytes,
              bytes.at((fusion ? 2 : 0) + (engine == Engine::hopper ? 1 : 0)));
  };
  expect_binary("sm_90a", Engine::hopper, bfloat16, {128, 256}, 2);
  expect_binary("sm_90a", Engine::hopper, float16, {128, 192}, 2);
  expect_binary("sm_90a", Engine::hopper, bfloat16, {128, 128});
  expect_binary("sm_90a", Engine::hopper, float16, {64, 64});
  expect_binary("sm_80", Engine::warps, bfloat16, {128, 128});
  expect_binary("sm_90", Engine::warps, float32, {64, 64});
  expect_binary("sm_100", Engine::warps, float16, {64, 128});
  expect_binary("sm_75", Engine::plain, float16, {128, 128});
  expect_binary("sm_90", Engine::plain, float32, {64, 64});
  using enum Fusion;
  expect_binary("sm_90a", Engine::hopper, bfloat16, {128, 256}, 2, all_gather);
  expect_binary("sm_90a", Engine::hopper, float16, {128, 192}, 2, reduce_scatter);
  expect_binary("sm_90a", Engine::hopper, bfloat16, {64, 64}, 1, all_reduce_one_shot);
  expect_binary("sm_90a", Engine::hopper, bfloat16, {128, 128}, 1, all_reduce_two_shot);
  expect_binary("sm_80", Engine::warps, bfloat16, {64, 64}, 1, all_gather);
  expect_binary("sm_75", Engine::plain, float32, {64, 64}, 1, all_reduce_two_shot);
  for (const std::string& text :
       {fused::norm_source(float32), fused::reducing_norm_source(bfloat16, 11, true),
        fused::reducing_norm_source(float16, 4, false)}) {
    EXPECT_NO_THROW(
        kernel::Cache::of(Backend::cuda)
            .build_for_targets(kernel::library_source(Backend::cuda, fused::norm_kernel_name, text),
                               {"sm_90"}, resolve({})));
  }
}

}  // namespace
}  // namespace peerloom::ops::gemm
