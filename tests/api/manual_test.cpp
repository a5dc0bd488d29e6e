// The manual's C++ blocks, which cmake/manual.cmake cuts out of its pages. These tests are outside the
// library's namespace, as a reader's code is.

#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <span>
#include <vector>

#include "peerloom/peerloom.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/temporary_folder.hpp"

namespace {

namespace test = peerloom::test;
using Floats = std::vector<float>;
using testing::HasSubstr;

PEERLOOM_RANK_SUITE(Manual, std::array{test::cpu_threads});
PEERLOOM_RANK_SUITE(ManualOfKernels, (std::array{test::cuda_threads, test::sycl_threads}));

TEST_P(Manual, Readme) {
  const std::size_t count = 5;
#include "manual/README_1.inc"
  EXPECT_EQ(test::download(world, x.local()), Floats(count));
}

TEST_P(Manual, SymmetricMemory) {
  run(2, [](peerloom::Group& world) {
    const std::size_t count = 5;
    const std::size_t bytes = 64;
    const int r = 1 - world.rank();
    peerloom::Group pair =
        *world.split(0);  // NOLINT(bugprone-unchecked-optional-access): no colour is negative
#include "manual/symmetric-memory_1.inc"
    own.back() = static_cast<float>(world.rank() + 1);
    world.barrier();
    EXPECT_EQ(theirs.back(), r + 1);
    EXPECT_EQ(part.bytes(), bytes / 2);
  });
}

TEST_P(Manual, FactorsAndStreams) {
  run(2, [](peerloom::Group& world) {
    const Floats in{2};
    Floats out{0};
    const int batch = 4;
    const float* const p = in.data();
#include "manual/collectives_1.inc"
    EXPECT_EQ(out, Floats{8});
    void* const cuda_stream = world.stream().native;
#include "manual/collectives_4.inc"
    EXPECT_EQ(out, Floats{4});
  });
}

TEST_P(Manual, Messages) {
  run(3, [](peerloom::Group& world) {
    const std::vector<int> data{world.rank()};
    std::vector<int> room{-1};
#include "manual/collectives_2.inc"
    EXPECT_EQ(room[0], world.rank() == 1 ? 0 : -1);
    const int next = (world.rank() + 1) % 3;
    const int previous = (world.rank() + 2) % 3;
#include "manual/collectives_3.inc"
    EXPECT_EQ(room[0], previous);
  });
}

// It confines the page's using-directive.
namespace plans {

#include "manual/plans_1.inc"

#include "manual/plans_3.inc"

TEST_P(Manual, Algorithms) {
  testing::internal::CaptureStdout();
  run(3, [](Group& world) {
    Floats x(7, 1);
#include "manual/plans_2.inc"
    EXPECT_EQ(x, Floats(7, 3));
    Floats y(7);
    world.add_algorithm(prefix_sum(3).lower());
    world.run("prefix_sum", x, y);
    EXPECT_EQ(y, Floats(7, 3.0F * static_cast<float>(world.rank() + 1)));
  });
  const std::string printed = testing::internal::GetCapturedStdout();
  EXPECT_THAT(printed, HasSubstr("my_ring"));
  if (HasFailure()) std::cout << printed;
}

}  // namespace plans

TEST_P(Manual, Halos) {
  run(4, [](peerloom::Group& world) {
    const std::int64_t n = 1;
    const std::int64_t c = 2;
    const std::int64_t h = 4;
    const std::int64_t w = 4;
    Floats values(n * c * (h + 2) * (w + 2), static_cast<float>(world.rank()));
    float* const data = values.data();
    const peerloom::Stream stream = world.stream();
#include "manual/halos_1.inc"
    EXPECT_EQ(values[c], (world.rank() + 2) % 4);
    // Room for one image, so that the second needs the reset.
    const std::size_t dynamic_bytes = 9 * test::mib;
    const std::size_t static_bytes = 16 * test::kib;
    const int iterations = 2;
#include "manual/halos_2.inc"
    EXPECT_EQ(weights.local().shape[0], 64);
  });
}

TEST_P(Manual, MatrixProducts) {
  std::array<std::uint16_t, 4> numbers{0x4000, 0x4080, 0x4100, 0};  // 2, 4 and 8 in bfloat16
  const auto at = [&](int i, const peerloom::Dimensions& shape) {
    return peerloom::Tensor{&numbers.at(i), peerloom::DataType::bfloat16, shape, peerloom::strides_of(shape)};
  };
  const auto x = at(0, {1, 1});
  const auto weights = at(1, {1, 1});
  const auto bias = at(2, {1});
  const auto y = at(3, {1, 1});
  const peerloom::Device device(backend());
  const peerloom::Stream stream;
#include "manual/matrix-products_1.inc"
  EXPECT_EQ(numbers[3], 0x4180);  // 16
}

TEST_P(Manual, Tuning) {
  const test::TemporaryFolder folder;
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder / ".");
  run(2, [](peerloom::Group& world) {
    const auto mine =
        peerloom::Plan::built_in(peerloom::Collective::all_reduce, "two_shot_staged", 2).renamed("mine");
#include "manual/tuning_1.inc"
    EXPECT_FALSE(result.sizes.empty());
    EXPECT_TRUE(result.dropped.empty());
  });
  std::filesystem::current_path(before);
  EXPECT_THAT(test::read_file(folder / "tuning.json"), HasSubstr("bfloat16"));
}

TEST_P(Manual, GoingOnAfterAFailure) {
  run(2, [](peerloom::Group& world) {
    if (world.rank() == 0) return world.close();
    Floats x{3};
#include "manual/errors_1.inc"
    EXPECT_EQ(world.size(), 1);
    EXPECT_EQ(test::sum_over(world, 3), 3);
  });
}

TEST_P(ManualOfKernels, Shift) {
  run(2, [](peerloom::Group& world) {
#include "manual/kernels_1.inc"
    EXPECT_EQ(test::download(world, x.local()).back(), 1U);
  });
}

}  // namespace
