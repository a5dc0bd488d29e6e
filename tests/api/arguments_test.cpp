// A bad argument is refused on the rank that gave it, does nothing, and leaves the group usable.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

using Floats = std::span<float>;

class BadArguments : public RankTest {
 protected:
  /// Rank 1 alone makes the bad calls, so one that counted as a call would set the ranks at odds.
  void on_one_rank(const std::function<void(Group&, Floats plain, Floats symmetric)>& bad_calls) {
    run(2, [&](Group& group) {
      const std::vector<float> values(64, 7);
      const DeviceArray<float> plain(group, values);
      const Symmetric<float> symmetric = group.allocate<float>(values.size());
      if (group.rank() == 1) bad_calls(group, plain.span(), symmetric.local());
      EXPECT_TRUE(group.status().ok());
      EXPECT_EQ(sum_over(group, 1), 2);
      EXPECT_EQ(plain.values(), values);
      EXPECT_EQ(download(group, symmetric.local()), std::vector<float>(values.size()));
    });
  }
};
INSTANTIATE_TEST_SUITE_P(, BadArguments, testing::ValuesIn(thread_modes), testing::PrintToStringParamName());

using BadGpuArguments = BadArguments;
INSTANTIATE_TEST_SUITE_P(, BadGpuArguments, testing::Values(cuda_threads), testing::PrintToStringParamName());

constexpr auto refused = [](const std::function<void()>& call, const std::vector<std::string>& phrases = {}) {
  return throws<InvalidArgument>(call, phrases);
};

std::uint64_t* word_in(Floats memory) { return reinterpret_cast<std::uint64_t*>(memory.data()); }

TEST_P(BadArguments, CountsThatDoNotFitTheCollective) {
  on_one_rank([](Group& group, Floats x, Floats) {
    EXPECT_TRUE(refused([&] { group.all_reduce(x.first(13), x.last(17)); }, {"13", "17"}));
    EXPECT_TRUE(refused([&] { group.all_reduce(x.first(0), x.last(4)); }));
    EXPECT_TRUE(refused([&] { group.all_gather(x.first(4), x.last(4)); }));
    EXPECT_TRUE(refused([&] { group.all_gather(x.first(4), x.last(9)); }));
    EXPECT_TRUE(refused([&] { group.reduce_scatter(x.first(4), x.last(4)); }));
    EXPECT_TRUE(refused([&] { group.reduce_scatter(x.first(9), x.last(4)); }));
    EXPECT_TRUE(refused([&] { group.copy(x.first(4), x.last(5)); }));
  });
}

TEST_P(BadArguments, OfTheCollectivesWithARootOrABlockPerPair) {
  on_one_rank([](Group& group, Floats x, Floats symmetric) {
    EXPECT_TRUE(refused([&] { group.broadcast(x, x, 2); }, {"broadcast", "no rank 2"}));
    EXPECT_TRUE(refused([&] { group.reduce(x, x, Reduce::sum, -1); }, {"no rank -1"}));
    EXPECT_TRUE(refused([&] { group.broadcast({}, x, 1); }, {"broadcast"}));
    EXPECT_TRUE(refused([&] { group.gather(x.first(4), x.last(4), 1); }, {"must have 8"}));
    EXPECT_TRUE(refused([&] { group.scatter(x.first(8), x.first(4), 1); }, {"own part of the input"}));
    EXPECT_TRUE(refused([&] { group.all_to_all(x.first(5), x.last(5)); }, {"do not divide into 2"}));
    EXPECT_TRUE(refused([&] { group.all_to_all(x.first(4), x.last(6)); }, {"must have 4"}));
    EXPECT_TRUE(
        refused([&] { group.all_to_all(symmetric, symmetric, {.algorithm = "direct"}); }, {"in place"}));
    EXPECT_TRUE(
        refused([&] { group.broadcast(symmetric, x, 1, {.algorithm = "direct"}); }, {"needs the output"}));
  });
}

TEST_P(BadArguments, FactorsWhereTheyMeanNothing) {
  on_one_rank([](Group& group, Floats x, Floats) {
    const View whole(x.data(), 4, DataType::int32);
    EXPECT_TRUE(refused([&] { group.all_reduce(x, x, Reduce::max, {.factor = 2}); }, {"only with a sum"}));
    EXPECT_TRUE(refused([&] { group.broadcast(x, x, 0, {.factor = 2}); }, {"only with a sum"}));
    EXPECT_TRUE(refused([&] { group.all_reduce(whole, whole, Reduce::sum, {.factor = 0.5}); }, {"0.5"}));
    EXPECT_TRUE(
        refused([&] { group.all_reduce(x, x, Reduce::sum, {.factor = Factor::at(nullptr)}); }, {"null"}));
  });
}

TEST_P(BadArguments, CountsWhoseBytesOverflow) {
  on_one_rank([](Group& group, Floats x, Floats) {
    const View wraps_to_sixteen_bytes(x.data(), (std::size_t{1} << 62) + 4, DataType::float32);
    EXPECT_TRUE(refused([&] { group.all_reduce(wraps_to_sixteen_bytes, wraps_to_sixteen_bytes); }));
    const View doubles_to_eight(x.data(), (std::size_t{1} << 63) + 4, DataType::float32);
    EXPECT_TRUE(refused([&] { group.all_gather(doubles_to_eight, x.last(8)); }));
  });
}

TEST_P(BadArguments, InputAndOutputOfDifferentTypes) {
  on_one_rank([](Group& group, Floats x, Floats) {
    const View integers(x.data(), 4, DataType::int32);
    EXPECT_TRUE(refused([&] { group.all_reduce(integers, x.last(4)); }, {"int32", "float32"}));
    EXPECT_TRUE(refused([&] { group.all_gather(integers, x.last(8)); }));
    EXPECT_TRUE(refused([&] { group.reduce_scatter(integers, x.last(2)); }));
  });
}

TEST_P(BadArguments, BuffersThatPartlyOverlap) {
  on_one_rank([](Group& group, Floats x, Floats) {
    EXPECT_TRUE(refused([&] { group.all_reduce(x.first(8), x.subspan(7, 8)); }));
    EXPECT_TRUE(refused([&] { group.all_reduce(x.subspan(1, 8), x.first(8)); }));
    // The first half is rank 0's part, not this rank's.
    EXPECT_TRUE(refused([&] { group.all_gather(x.first(4), x.first(8)); }));
    EXPECT_TRUE(refused([&] { group.reduce_scatter(x.first(8), x.first(4)); }));
  });
}

TEST_P(BadArguments, NullAndMisalignedPointers) {
  on_one_rank([](Group& group, Floats x, Floats) {
    const View null(nullptr, 4, DataType::float32);
    const View misaligned(std::as_writable_bytes(x).data() + 2, 4, DataType::float32);
    for (const View& bad : {null, misaligned}) {
      EXPECT_TRUE(refused([&] { group.all_reduce(bad, x.last(4)); }));
      EXPECT_TRUE(refused([&] { group.all_reduce(x.last(4), bad); }));
    }
    EXPECT_TRUE(refused([&] { group.copy(null, x.last(4)); }));
  });
}

TEST_P(BadArguments, ValuesOutsideTheirEnumerations) {
  on_one_rank([](Group& group, Floats x, Floats symmetric) {
    const View typeless(x.data(), 4, static_cast<DataType>(99));
    EXPECT_TRUE(refused([&] { group.all_reduce(typeless, typeless); }));
    EXPECT_TRUE(refused([&] { group.all_reduce(x, x, static_cast<Reduce>(99)); }));
    EXPECT_TRUE(refused([&] { group.signal(word_in(symmetric), static_cast<Signal>(99), 1, 0); }));
    EXPECT_TRUE(refused([&] { group.wait_signal(word_in(symmetric), static_cast<Compare>(99), 0); }));
  });
}

TEST_P(BadArguments, AlgorithmsThatAreUnknownOrNeedSymmetricMemory) {
  on_one_rank([](Group& group, Floats x, Floats symmetric) {
    const auto all_reduce = [&](Floats input, Floats output, std::string_view algorithm) {
      return [=, &group] { group.all_reduce(input, output, Reduce::sum, {.algorithm = algorithm}); };
    };
    EXPECT_TRUE(refused(all_reduce(x, x, "fastest"), {"fastest", "one_shot_packets", "two_shot_staged"}));
    EXPECT_TRUE(refused(all_reduce(x, x, "two_shot_direct"), {"symmetric"}));
    EXPECT_TRUE(refused(all_reduce(symmetric, x, "two_shot_direct"), {"symmetric"}));
  });
}

TEST_P(BadArguments, PeersOutsideTheGroup) {
  on_one_rank([](Group& group, Floats x, Floats symmetric) {
    for (const int peer : {-1, 2}) {
      EXPECT_TRUE(refused([&] { group.put(symmetric, x, peer); }));
      EXPECT_TRUE(refused([&] { group.get(x, symmetric, peer); }));
      EXPECT_TRUE(refused([&] { group.signal(word_in(symmetric), Signal::set, 1, peer); }));
    }
  });
}

TEST_P(BadArguments, OneSidedCallsOutsideSymmetricMemory) {
  on_one_rank([](Group& group, Floats x, Floats symmetric) {
    EXPECT_TRUE(refused([&] { group.put(x, symmetric, 0); }, {"symmetric"}));
    EXPECT_TRUE(refused([&] { group.get(symmetric, x, 0); }, {"symmetric"}));
    EXPECT_TRUE(refused([&] { group.signal(word_in(x), Signal::set, 1, 0); }, {"symmetric"}));
    EXPECT_TRUE(refused([&] { group.put(Floats(symmetric.data() + 1, x.size()), x, 0); }));
    EXPECT_TRUE(refused([&] { group.put(symmetric.first(4), x.first(5), 0); }));
    EXPECT_TRUE(refused([&] { group.signal(word_in(symmetric.subspan(1)), Signal::set, 1, 0); }));
    EXPECT_TRUE(refused([&] { group.wait_signal(nullptr, Compare::equal, 0); }));
    // The put is good, and must not happen all the same.
    EXPECT_TRUE(refused([&] { group.put_signal(symmetric, x, word_in(x), Signal::set, 1, 0); }));
  });
}

TEST_P(BadGpuArguments, HostMemory) {
  on_one_rank([](Group& group, Floats x, Floats) {
    std::vector<float> host(x.size());
    EXPECT_TRUE(refused([&] { group.all_reduce(host, x); }));
    EXPECT_TRUE(refused([&] { group.all_reduce(x, host); }));
  });
}

}  // namespace
}  // namespace peerloom::test
