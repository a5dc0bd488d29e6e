// The same bits: order, rounding and special values, against results that are written out.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Arithmetic, usual_modes);

/// Elements as their bits, so that comparing them tells -0 from +0 and one NaN from another.
using Bits = std::vector<std::uint64_t>;

std::uint64_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

/// Reduces one element per column, each of which holds a value for every rank.
Bits reduce(Group& group, DataType type, Reduce op, const std::vector<Bits>& columns,
            std::optional<Factor> factor = {}) {
  const std::size_t width = size_of(type);
  std::vector<std::uint8_t> bytes(columns.size() * width);
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = columns[i / width].at(group.rank()) >> (i % width * 8);
  const DeviceArray<std::uint8_t> memory(group, bytes);
  const View view(memory.data(), columns.size(), type);
  group.all_reduce(view, view, op, {.factor = factor});
  bytes = memory.values();
  Bits results(columns.size());
  for (std::size_t i = 0; i < bytes.size(); ++i)
    results[i / width] |= std::uint64_t{bytes[i]} << (i % width * 8);
  return results;
}

constexpr std::uint64_t one = 0x3f80'0000;
constexpr std::uint64_t minus_zero = 0x8000'0000;
constexpr std::uint64_t infinity = 0x7f80'0000;
constexpr std::uint64_t minus_infinity = 0xff80'0000;

TEST_P(Arithmetic, SumsGoInRankOrder) {
  run(3, [](Group& group) {
    const std::uint64_t big = bits(1e8F);
    const std::uint64_t minus_big = bits(-1e8F);
    const std::vector<Bits> columns = {{big, one, minus_big}, {one, big, minus_big}, {big, minus_big, one}};
    EXPECT_EQ(reduce(group, DataType::float32, Reduce::sum, columns), (Bits{0, 0, one}));
  });
}

TEST_P(Arithmetic, HalfPrecisionSumsAreRoundedOnceToNearestEven) {
  run(8, [](Group& group) {
    // Added one at a time in half precision, each 1 would be lost against the first value.
    const auto big_and_ones = [](std::uint64_t big, std::uint64_t unit) {
      return std::vector<Bits>{{big, unit, unit, unit, unit, unit, unit, unit},
                               {big, unit, unit, unit, unit, unit, 0, 0}};
    };
    // 256 + 7 and 256 + 5 are ties, between 262 and 264 and between 260 and 262. Likewise from 2048.
    EXPECT_EQ(reduce(group, DataType::bfloat16, Reduce::sum, big_and_ones(0x4380, 0x3f80)),
              (Bits{0x4384, 0x4382}));
    EXPECT_EQ(reduce(group, DataType::float16, Reduce::sum, big_and_ones(0x6800, 0x3c00)),
              (Bits{0x6804, 0x6802}));
    // The largest float16 twice is finite in float32, so taking it away again leaves it.
    EXPECT_EQ(reduce(group, DataType::float16, Reduce::sum, {{0x7bff, 0x7bff, 0xfbff, 0, 0, 0, 0, 0}}),
              Bits{0x7bff});
  });
}

TEST_P(Arithmetic, LongHalfPrecisionSumsMatchFloat32InRankOrder) {
  run(8, [](Group& group) {
    Trial trial(group, mib);
    for (const DataType type : {DataType::float16, DataType::bfloat16}) {
      for (const Memory memory : memories)
        EXPECT_TRUE(trial.run(Call{.count = 500'009, .type = type}.in(memory)));
    }
  });
}

TEST_P(Arithmetic, EightBitSumsAreRoundedOnceAndSaturate) {
  run(3, [](Group& group) {
    // 1 and halves of its last place; then the largest values; then infinities or NaNs.
    EXPECT_EQ(
        reduce(group, DataType::float8_e4m3, Reduce::sum,
               {{0x38, 0x18, 0x18}, {0x39, 0x18, 0}, {0x7e, 0x7e, 0xfe}, {0xfe, 0xfe, 0}, {0, 0xff, 0}}),
        (Bits{0x39, 0x3a, 0x7e, 0xfe, 0x7f}));
    EXPECT_EQ(
        reduce(group, DataType::float8_e5m2, Reduce::sum,
               {{0x3c, 0x30, 0x30}, {0x3c, 0x30, 0}, {0x7b, 0x7b, 0}, {0xfc, 0x7b, 0}, {0x7c, 0xfc, 0}}),
        (Bits{0x3d, 0x3c, 0x7b, 0xfc, 0x7e}));
  });
}

TEST_P(Arithmetic, EveryPairOfEightBitFloatsIsExact) {
  run(2, [](Group& group) {
    std::vector<Bits> columns;
    for (std::uint64_t pair = 0; pair < 1 << 16; ++pair) columns.push_back({pair % 256, pair / 256});
    const auto expect_exact = [&](DataType type, Reduce op, const std::vector<tune::Number>& factors) {
      Bits expected(columns.size());
      for (std::size_t i = 0; i < columns.size(); ++i) {
        const std::array<const void*, 2> sources{&columns[i].front(), &columns[i].back()};
        tune::reduce_in_order({&expected[i], 1, type}, sources, op, 2, factors);
      }
      std::optional<Factor> factor;
      if (!factors.empty()) factor = std::get<double>(factors[group.rank()]);
      EXPECT_TRUE(reduce(group, type, op, columns, factor) == expected)
          << name_of(op) << " of " << name_of(type);
    };
    for (const DataType type : {DataType::float8_e4m3, DataType::float8_e5m2}) {
      for (const Reduce op : values_of<Reduce>()) expect_exact(type, op, {});
      // Results with all 24 bits, just off a tie, far below the subnormals and beyond float32.
      for (const auto& [a, b] : {std::pair{0.3, -1.7}, {1.0, 0x1p-20}, {1e-42, 1e-5}, {1e37, 1.0}}) {
        expect_exact(type, Reduce::sum, {a, b});
      }
    }
  });
}

TEST_P(Arithmetic, EachRanksProductIsRoundedToTheTypeOfTheSum) {
  run(3, [](Group& group) {
    const auto own = [&](std::array<Factor, 3> factors) { return factors.at(group.rank()); };
    // The square of this is 1 + 2^-11 + 2^-24, whose last term a fused product would keep.
    constexpr float x = 1 + 0x1p-12F;
    EXPECT_EQ(reduce(group, DataType::float32, Reduce::sum, {{one, bits(x), one}}, own({-1, x, 0})),
              Bits{bits(0x1p-11F)});
    // Neither the products nor the factors fit a float16.
    EXPECT_EQ(reduce(group, DataType::float16, Reduce::sum, {{0x7bff, 0x7bff, 0}, {0, 0, 0x0001}},
                     own({3, -2, 0x1p24})),
              (Bits{0x7bff, 0x3c00}));
    EXPECT_EQ(reduce(group, DataType::int8, Reduce::sum, {{100, 1, 2}}, own({3, -1, 5})), Bits{53});
  });
}

TEST_P(Arithmetic, SignedZerosAndSubnormalsSurviveASum) {
  run(3, [](Group& group) {
    const std::vector<Bits> columns = {
        {minus_zero, minus_zero, minus_zero}, {minus_zero, 0, minus_zero}, {1, 2, 4}, {infinity, one, one}};
    EXPECT_EQ(reduce(group, DataType::float32, Reduce::sum, columns), (Bits{minus_zero, 0, 7, infinity}));
    EXPECT_EQ(reduce(group, DataType::bfloat16, Reduce::sum, {{1, 2, 4}, {0x8000, 0x8000, 0x8000}}),
              (Bits{7, 0x8000}));
  });
}

TEST_P(Arithmetic, MinAndMaxPutMinusZeroBelowPlusZero) {
  run(3, [](Group& group) {
    const std::vector<Bits> columns = {{minus_zero, 0, 0}, {0, minus_zero, 0}, {minus_zero, minus_zero, 0}};
    EXPECT_EQ(reduce(group, DataType::float32, Reduce::min, columns), Bits(3, minus_zero));
    EXPECT_EQ(reduce(group, DataType::float32, Reduce::max, columns), Bits(3, 0));
  });
}

TEST_P(Arithmetic, EveryNanResultIsTheSameNan) {
  run(3, [](Group& group) {
    const Bits made = reduce(group, DataType::float32, Reduce::sum, {{infinity, minus_infinity, one}});
    EXPECT_TRUE(std::isnan(std::bit_cast<float>(static_cast<std::uint32_t>(made[0]))));
    const std::vector<Bits> columns = {
        {0x7fc1'2345, one, one}, {one, 0xffff'ffff, one}, {one, one, 0x7f80'0001}};
    for (const Reduce op : {Reduce::sum, Reduce::min, Reduce::max}) {
      EXPECT_EQ(reduce(group, DataType::float32, op, columns), Bits(3, made[0]));
    }
  });
}

TEST_P(Arithmetic, IntegersWrapAndAverageTowardZero) {
  run(3, [](Group& group) {
    EXPECT_EQ(reduce(group, DataType::uint8, Reduce::sum, {{200, 100, 1}}), Bits{45});
    EXPECT_EQ(reduce(group, DataType::int8, Reduce::product, {{16, 8, 3}}), Bits{0x80});
    EXPECT_EQ(reduce(group, DataType::int32, Reduce::average, {{0xffff'fff8, 0, 0}, {1, 3, 4}}),
              (Bits{0xffff'fffe, 2}));
    constexpr std::uint64_t top = std::numeric_limits<std::uint64_t>::max();
    EXPECT_EQ(reduce(group, DataType::uint64, Reduce::max, {{1, top, 2}}), Bits{top});
    EXPECT_EQ(reduce(group, DataType::int64, Reduce::max, {{1, top, 2}}), Bits{2});
  });
}

void expect_same_sums_by_any_means(Group& group, std::optional<Factor> factor) {
  std::vector<std::uint32_t> values(400'000);
  tune::fill({values.data(), values.size(), DataType::float32}, 1, group.rank(), 0, tune::Data::moderate);
  const Symmetric<std::uint32_t> symmetric = group.allocate<std::uint32_t>(values.size());
  const DeviceArray<std::uint32_t> plain(group, values);
  constexpr std::size_t compared = 9;
  const auto first_sums = [&](std::span<std::uint32_t> memory, std::size_t count,
                              std::string_view algorithm) {
    upload(group, memory, values);
    const View view(memory.data(), count, DataType::float32);
    group.all_reduce(view, view, Reduce::sum, {.algorithm = algorithm, .factor = factor});
    return download(group, memory.first(compared));
  };
  const std::vector<std::uint32_t> shortest = first_sums(plain.span(), compared, {});
  for (const std::size_t count : {10, 1'000, 40'000, 400'000}) {
    EXPECT_EQ(first_sums(plain.span(), count, {}), shortest) << count;
    for (const Call& call : calls_of_every_algorithm()) {
      if (call.collective != Collective::all_reduce) continue;
      if (!algorithms::find(call.collective, call.algorithm).rank_order) continue;
      EXPECT_EQ(first_sums(symmetric.local(), count, call.algorithm), shortest)
          << count << ' ' << call.algorithm;
    }
  }
}

TEST_P(Arithmetic, AResultDependsOnNeitherLengthNorAlgorithmNorMemory) {
  run(5, [](Group& group) {
    expect_same_sums_by_any_means(group, {});
    expect_same_sums_by_any_means(group, 1.0 / (3 + group.rank()));
  });
}

TEST_P(Arithmetic, DataThatEqualsTheCallNumberPassesThrough) {
  run(2, [](Group& group) {
    const DeviceArray<std::uint32_t> input(group, std::vector<std::uint32_t>(64));
    const DeviceArray<std::uint32_t> output(group, std::vector<std::uint32_t>(128));
    // Whatever the first call's number is, each call's data holds that of the calls round it.
    for (std::uint32_t call = 0; call < 64; ++call) {
      std::vector<std::uint32_t> values(128);
      for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = call + i / 4 - 8;
      group.copy(input, std::span(values).subspan(64 * group.rank(), 64));
      if (call % 2 == static_cast<std::uint32_t>(group.rank())) linger(std::chrono::milliseconds(1));
      group.all_gather(input, output, {.algorithm = "one_shot_packets"});
      EXPECT_EQ(output.values(), values);
    }
  });
}

}  // namespace
}  // namespace peerloom::test
