#include "backend/cpu/reduce.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "backend/cpu/reduce_mode.hpp"
#include "backend/cpu/stream.hpp"
#include "base/names.hpp"
#include "peerloom/error.hpp"
#include "tune/arithmetic.hpp"
#include "tune/reference.hpp"

namespace peerloom::backend::cpu {
namespace {

using Bytes = std::vector<std::byte>;

struct Case {
  DataType type;
  Reduce op;
  std::size_t count;
  int sources = 2;
  int destinations = 1;
  /// In elements, from an address aligned to 16 bytes.
  std::size_t offset = 0;
  bool in_place = false;
  tune::Data data = tune::Data::any_bits;
  /// One per source, for a pre-multiplied sum.
  std::vector<tune::Number> factors{};
};

constexpr std::byte guard{0xa5};

/// A buffer for each source and destination, with guard bytes on both sides.
class Reduction {
 public:
  explicit Reduction(const Case& shape) : shape_(shape), start_(64 + shape.offset * size_of(shape.type)) {
    for (int i = 0; i < shape.sources + shape.destinations; ++i) {
      std::byte* const data = buffers_.emplace_back(start_ + bytes() + 64, guard).data() + start_;
      if (i < shape.sources) {
        tune::fill({data, shape.count, shape.type}, shape.count, i, 0, shape.data);
        sources_.push_back(data);
      } else {
        destinations_.push_back(data);
      }
    }
    if (shape.in_place) destinations_[0] = source(shape.sources - 1);
  }

  std::byte* source(int index) { return buffers_[index].data() + start_; }

  /// Whether `call` writes the reference's result to each destination, and nothing else anywhere.
  template <class Call>
  testing::AssertionResult matches(Call call) {
    std::vector<Bytes> expected = buffers_;
    const std::vector<const void*> inputs(sources_.begin(), sources_.end());
    Bytes result(bytes());
    tune::reduce_in_order({result.data(), shape_.count, shape_.type}, inputs, shape_.op, shape_.sources,
                          shape_.factors);
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (std::ranges::count(destinations_, buffers_[i].data() + start_) == 0) continue;
      std::ranges::copy(result, expected[i].data() + start_);
    }
    std::vector<std::uint64_t> factors;
    factors.reserve(shape_.factors.size());
    for (const tune::Number& factor : shape_.factors) {
      factors.push_back(std::visit([&](auto number) { return factor_bits(shape_.type, number); }, factor));
    }
    call(Operands{sources_.data(), destinations_.data(), shape_.sources, shape_.destinations, bytes(),
                  factors.data()});
    if (buffers_ == expected) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << name_of(shape_.op) << " of " << shape_.count << " " << name_of(shape_.type) << " at offset "
           << shape_.offset << ", " << shape_.sources << " sources, " << shape_.destinations
           << " destinations";
  }

  testing::AssertionResult matches_streamed(std::uint64_t streamed) {
    return matches([&](const Operands& operands) {
      if (shape_.sources == 1) return stream_copy(operands, streamed);
      stream_reduction(reducer(shape_.type, shape_.op), operands, shape_.sources, streamed);
    });
  }

  testing::AssertionResult matches() {
    const Reducer reduce =
        shape_.factors.empty() ? reducer(shape_.type, shape_.op) : scaled_reducer(shape_.type);
    return matches([&](const Operands& operands) { reduce(operands, shape_.sources); });
  }

 private:
  std::size_t bytes() const { return shape_.count * size_of(shape_.type); }

  Case shape_;
  std::size_t start_;
  std::vector<Bytes> buffers_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
};

template <class Body>
void for_each_type_and_op(Body body) {
  for (const DataType type : values_of<DataType>()) {
    for (const Reduce op : values_of<Reduce>()) body(type, op);
  }
}

/// The targets that this CPU has, of those that reduce.cpp is compiled for. Scalar stands for the fallback.
std::vector<std::int64_t> targets() {
  std::vector<std::int64_t> found{HWY_SCALAR};
  for (const std::int64_t target : {HWY_AVX3, HWY_AVX2, HWY_NEON}) {
    if ((hwy::SupportedTargets() & target) != 0) found.push_back(target);
  }
  return found;
}

class CpuReduce : public testing::TestWithParam<std::int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, CpuReduce, testing::ValuesIn(targets()),
                         [](const auto& target) { return std::string(hwy::TargetName(target.param)); });

TEST_P(CpuReduce, WritesTheSamePastTheCaches) {
  for_each_type_and_op([](DataType type, Reduce op) {
    for (std::size_t count = 0; count * size_of(type) < 900; count += 13) {
      for (const auto& [sources, destinations] : {std::pair{2, 1}, {2, 2}, {3, 3}}) {
        ASSERT_TRUE(Reduction({type, op, count, sources, destinations, count % 7})
                        .matches_streamed(count % 2 * 2 + 1));
      }
      ASSERT_TRUE(Reduction({DataType::uint8, Reduce::sum, count, 1, 3, count % 7}).matches_streamed(5));
    }
  });
}

TEST_P(CpuReduce, TakesAnyLengthAndAlignment) {
  for_each_type_and_op([](DataType type, Reduce op) {
    for (std::size_t count = 0; count * size_of(type) < 300; ++count) {
      for (const auto& [sources, destinations] : {std::pair{2, 1}, {2, 2}, {3, 1}}) {
        ASSERT_TRUE(Reduction({type, op, count, sources, destinations, count % 7, count % 3 == 0}).matches());
      }
    }
  });
}

TEST_P(CpuReduce, TakesAnyNumberOfOperands) {
  for_each_type_and_op([](DataType type, Reduce op) {
    for (const auto& [sources, destinations] : {std::pair{1, 1}, {1, 3}, {2, 3}, {5, 5}, {7, 2}, {64, 65}}) {
      for (const tune::Data data : {tune::Data::moderate, tune::Data::any_bits}) {
        ASSERT_TRUE(Reduction({type, op, 1021, sources, destinations, 1, true, data}).matches());
      }
    }
  });
}

TEST_P(CpuReduce, IsExactOnEverySixteenBitPattern) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for_each_type_and_op([&](DataType type, Reduce op) {
    if (size_of(type) != 2) return;
    for (const int sources : {1, 2, 3}) {
      Reduction with_random({type, op, patterns.size(), sources});
      std::memcpy(with_random.source(0), patterns.data(), 2 * patterns.size());
      ASSERT_TRUE(with_random.matches());
    }
    // The sum of neighbours is a tie, all the way from the subnormals to overflow.
    Reduction neighbours({type, op, patterns.size() - 1});
    std::memcpy(neighbours.source(0), patterns.data(), 2 * (patterns.size() - 1));
    std::memcpy(neighbours.source(1), patterns.data() + 1, 2 * (patterns.size() - 1));
    ASSERT_TRUE(neighbours.matches());
  });
}

TEST_P(CpuReduce, IsExactOnEveryPairOfBytes) {
  const auto on_every_pair = [](const Case& shape) {
    Reduction reduction(shape);
    for (std::size_t i = 0; i < shape.count; ++i) {
      reduction.source(0)[i] = static_cast<std::byte>(i);
      reduction.source(1)[i] = static_cast<std::byte>(i >> 8);
    }
    return reduction.matches();
  };
  for_each_type_and_op([&](DataType type, Reduce op) {
    if (size_of(type) != 1) return;
    for (const int sources : {2, 3}) ASSERT_TRUE(on_every_pair({type, op, 1 << 16, sources}));
  });
  // Results with all 24 bits, just off a tie, far below the subnormals and beyond float32.
  for (const DataType type : {DataType::float8_e4m3, DataType::float8_e5m2}) {
    for (const auto& [a, b] : {std::pair{0.3, -1.7}, {1.0, 0x1p-20}, {1e-42, 1e-5}, {1e37, 1.0}}) {
      ASSERT_TRUE(on_every_pair({.type = type, .op = Reduce::sum, .count = 1 << 16, .factors = {a, b}}));
    }
  }
}

TEST_P(CpuReduce, MultipliesEachSourceByItsFactor) {
  for (const DataType type : values_of<DataType>()) {
    for (const std::size_t count : {1, 7, 35, 299, 1021}) {
      for (const auto& [sources, destinations] : {std::pair{1, 1}, {2, 1}, {2, 2}, {5, 3}, {64, 2}}) {
        const auto data = count == 299 ? tune::Data::any_bits : tune::Data::moderate;
        Case shape{type, Reduce::sum, count, sources, destinations, count % 4, count % 7 == 0, data};
        for (int source = 0; source < sources; ++source) {
          std::uint64_t element = 0;
          tune::fill({&element, 1, type}, 0, source, 0, tune::Data::moderate);
          shape.factors.push_back(tune::value_at(type, &element));
        }
        ASSERT_TRUE(Reduction(shape).matches());
      }
    }
  }
}

TEST_P(CpuReduce, WidensAFactorInMemoryToTheBitsOfItsValue) {
  for (const DataType type : values_of<DataType>()) {
    for (std::size_t index = 0; index < 2000; ++index) {
      std::uint64_t element = ~std::uint64_t{0};
      tune::fill({&element, 1, type}, 0, 0, index, tune::Data::any_bits);
      const tune::Number value = tune::value_at(type, &element);
      if (std::holds_alternative<double>(value) && std::isnan(std::get<double>(value))) continue;
      ASSERT_EQ(factor_bits_at(type, &element),
                std::visit([&](auto number) { return factor_bits(type, number); }, value))
          << name_of(type) << " " << element;
    }
  }
}

TEST_P(CpuReduce, ReadsNothingOutsideItsSources) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* const mapping = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  std::byte* const middle = static_cast<std::byte*>(mapping) + page;
  ASSERT_EQ(mprotect(middle, page, PROT_READ), 0);
  for_each_type_and_op([&](DataType type, Reduce op) {
    for (std::size_t bytes = size_of(type); bytes < 300; bytes += size_of(type)) {
      const std::array<const std::byte*, 2> sources{middle, middle + page - bytes};
      Bytes result(bytes, guard);
      std::byte* const destination = result.data();
      reducer(type, op)({sources.data(), &destination, 2, 1, bytes}, 2);
      ASSERT_EQ(result, Bytes(bytes));
    }
  });
  munmap(mapping, 3 * page);
}

void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040U);
#elif defined(__aarch64__)
  std::uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#endif
}

/// Values that tell whether subnormals are flushed and which way sums round.
std::array<float, 2> probe_mode() {
  volatile float tiny = 0x1p-126F;
  volatile float quarter = tiny / 4;
  volatile float sum = tiny + 1;
  return {quarter * 0x1p100F, sum};
}

TEST_P(CpuReduce, IgnoresAndKeepsTheCallersFloatMode) {
  const auto usual = probe_mode();
  for (const auto change_mode : {+[] { std::fesetround(FE_UPWARD); }, flush_subnormals}) {
    for_each_type_and_op([&](DataType type, Reduce op) {
      EXPECT_TRUE(Reduction({type, op, 2047, 3}).matches([&](const Operands& operands) {
        change_mode();
        const auto changed = probe_mode();
        reducer(type, op)(operands, 3);
        const auto afterwards = probe_mode();
        std::fesetenv(FE_DFL_ENV);
        EXPECT_NE(changed, usual);
        EXPECT_EQ(afterwards, changed);
      }));
    });
  }
}

TEST(CpuFactor, IsRoundedToTheTypeOfTheSumInAnyFloatMode) {
  for (const auto change_mode : {+[] {}, +[] { std::fesetround(FE_DOWNWARD); }, flush_subnormals}) {
    change_mode();
    const std::array bits{factor_bits(DataType::float8_e4m3, 0.1), factor_bits(DataType::float32, 0x1p-149),
                          factor_bits(DataType::float16, std::int64_t{(1 << 24) + 3}),
                          factor_bits(DataType::float64, std::int64_t{-2})};
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(bits, (std::array<std::uint64_t, 4>{0x3dcc'cccd, 1, 0x4b80'0002, 0xc000'0000'0000'0000}));
  }
}

TEST(CpuFactor, OfAnIntegerWrapsAndMustBeWhole) {
  EXPECT_EQ(factor_bits(DataType::uint8, std::int64_t{-2}), 0xfeU);
  EXPECT_EQ(factor_bits(DataType::int32, -3.0), 0xffff'fffdU);
  for (const double factor : {0.5, 0x1p63, std::nan("")}) {
    EXPECT_THROW(factor_bits(DataType::int64, factor), InvalidArgument);
  }
}

TEST(CpuReducer, RefusesUnknownTypesAndOperations) {
  EXPECT_THROW(reducer(static_cast<DataType>(99), Reduce::sum), InvalidArgument);
  EXPECT_THROW(reducer(DataType::float32, static_cast<Reduce>(99)), InvalidArgument);
}

TEST(CpuCopy, WritesEveryDestinationAndNothingElse) {
  for (const std::size_t count : {0, 1, 15, 16384, 16385, 100'001}) {
    for (const int destinations : {1, 2, 65}) {
      // The sum of one row of bytes is that row.
      EXPECT_TRUE(Reduction({DataType::uint8, Reduce::sum, count, 1, destinations, 3}).matches(copy));
      EXPECT_TRUE(Reduction({DataType::uint8, Reduce::sum, count, 1, destinations, 3, true}).matches(copy));
    }
  }
}

}  // namespace
}  // namespace peerloom::backend::cpu
