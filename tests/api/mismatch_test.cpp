// No silent mismatch: ranks that make different calls all get an error that shows both.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

constexpr std::size_t large = 400'003;

/// A rank's group and memory, and a short way to write calls on them.
class Caller {
 public:
  explicit Caller(Group& group)
      : group_(&group), plain_(group, std::vector<float>(large)), symmetric_(group.allocate<float>(large)) {}

  Group& group() const { return *group_; }
  std::span<float> plain(std::size_t count) const { return plain_.span().first(count); }
  std::span<float> symmetric(std::size_t count) const { return symmetric_.local().first(count); }
  void all_reduce(View data, Reduce op = Reduce::sum, const CallOptions& options = {}) const {
    group_->all_reduce(data, data, op, options);
  }

 private:
  Group* group_;
  DeviceArray<float> plain_;
  Symmetric<float> symmetric_;
};

/// Makes the usual call, or the odd one.
using Calls = std::function<void(const Caller&, bool odd)>;

class Mismatches : public RankTest {
 protected:
  /// Rank 2 of 3 makes the odd call: once when the calls are new to the group, and once when they are warm.
  void expect_mismatch(const Calls& calls, const std::vector<std::string>& phrases) {
    for (const bool warm : {false, true}) expect_mismatch(calls, phrases, warm);
  }

  void expect_mismatch(const Calls& calls, std::vector<std::string> phrases, bool warm) {
    phrases.emplace_back("rank 2");
    run(3, [&](Group& group, Rank& rank) {
      SCOPED_TRACE(warm ? "warm" : "cold");
      const Caller caller(group);
      if (warm) calls(caller, false);
      if (warm) calls(caller, true);
      rank.meet();
      EXPECT_TRUE(throws<Mismatch>([&] { calls(caller, group.rank() == 2); }, phrases));
      EXPECT_TRUE(throws<Mismatch>([&] { group.barrier(); }, phrases));
    });
  }
};
INSTANTIATE_TEST_SUITE_P(, Mismatches, testing::ValuesIn(usual_modes), testing::PrintToStringParamName());

using AMismatch = Mismatches;
INSTANTIATE_TEST_SUITE_P(, AMismatch, testing::ValuesIn(all_modes), testing::PrintToStringParamName());

TEST_P(AMismatch, ShowsBothCallsInFull) {
  expect_mismatch([](const Caller& caller, bool odd) { caller.all_reduce(caller.plain(odd ? 13 : 11)); },
                  {"all_reduce", "11", "13", "float32", "sum"}, true);
}

TEST_P(Mismatches, InTheCountOfASmallMessage) {
  expect_mismatch([](const Caller& caller, bool odd) { caller.all_reduce(caller.plain(odd ? 11 : 13)); },
                  {"11", "13"});
}

TEST_P(Mismatches, InTheCountOfALargeMessage) {
  const std::vector<std::string> counts = {"400002", "400003"};
  expect_mismatch([](const Caller& caller, bool odd) { caller.all_reduce(caller.plain(large - odd)); },
                  counts);
  expect_mismatch([](const Caller& caller, bool odd) { caller.all_reduce(caller.symmetric(large - odd)); },
                  counts);
}

TEST_P(Mismatches, BetweenCountsThatTakeDifferentPlans) {
  expect_mismatch([](const Caller& caller, bool odd) { caller.all_reduce(caller.plain(odd ? large : 11)); },
                  {"11", "400003"});
}

TEST_P(Mismatches, BetweenAnEmptyCallAndAnother) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce(caller.plain(odd ? 0 : 11));
    // A rank that receives nothing may learn of it this late.
    if (odd) caller.group().synchronize();
  };
  expect_mismatch(calls, {"all_reduce", "11"});
}

TEST_P(Mismatches, BetweenTwoEmptyCalls) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce(caller.plain(0), odd ? Reduce::max : Reduce::sum);
    caller.group().synchronize();
  };
  expect_mismatch(calls, {"max", "sum"});
}

TEST_P(Mismatches, BetweenTwoRanksThatThinkTheyAreTheRoot) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.group().broadcast(caller.plain(11), caller.plain(11), odd ? 2 : 0);
  };
  expect_mismatch(calls, {"broadcast", "root 0", "root 2"});
}

TEST_P(Mismatches, InWhetherASumIsPreMultiplied) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce(caller.plain(11), Reduce::sum,
                      {.factor = odd ? std::optional<Factor>(2) : std::nullopt});
  };
  expect_mismatch(calls, {"pre-multiplied sum"});
}

TEST_P(Mismatches, InTypesOfOneSize) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce({caller.plain(11).data(), 11, odd ? DataType::uint32 : DataType::float32});
  };
  expect_mismatch(calls, {"uint32", "float32"});
}

TEST_P(Mismatches, InTheTypeOfAGather) {
  const auto calls = [](const Caller& caller, bool odd) {
    const DataType type = odd ? DataType::uint32 : DataType::float32;
    caller.group().all_gather({caller.plain(4).data(), 4, type}, {caller.symmetric(12).data(), 12, type});
  };
  expect_mismatch(calls, {"all_gather", "uint32", "float32"});
}

TEST_P(Mismatches, InOperation) {
  expect_mismatch([](const Caller& caller,
                     bool odd) { caller.all_reduce(caller.plain(11), odd ? Reduce::max : Reduce::sum); },
                  {"max", "sum"});
}

TEST_P(Mismatches, InCollective) {
  const auto calls = [](const Caller& caller, bool odd) {
    if (odd) return caller.group().all_gather(caller.plain(4), caller.symmetric(12));
    caller.group().reduce_scatter(caller.symmetric(12), caller.plain(4));
  };
  expect_mismatch(calls, {"all_gather", "reduce_scatter"});
}

TEST_P(Mismatches, InKindOfMemoryForALargeMessage) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce(odd ? caller.plain(large) : caller.symmetric(large));
  };
  expect_mismatch(calls, {"plain", "symmetric"});
}

TEST_P(Mismatches, InAlgorithm) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.all_reduce(caller.plain(100), Reduce::sum,
                      {.algorithm = odd ? "one_shot_packets" : "two_shot_packets"});
  };
  expect_mismatch(calls, {"one_shot_packets", "two_shot_packets"});
}

TEST_P(Mismatches, InTheSizeOfAnAllocation) {
  expect_mismatch([](const Caller& caller, bool odd) { caller.group().allocate_bytes(odd ? 777 : 555); },
                  {"555", "777"});
}

TEST_P(Mismatches, InTheSizeOfARendezvous) {
  const auto calls = [](const Caller& caller, bool odd) {
    caller.group().rendezvous(caller.plain(0).data(), odd ? 777 : 555);
  };
  expect_mismatch(calls, {"555", "777"});
}

TEST_P(Mismatches, BetweenACollectiveAndABarrier) {
  const auto calls = [](const Caller& caller, bool odd) {
    if (odd) return caller.group().barrier();
    caller.all_reduce(caller.plain(11));
  };
  expect_mismatch(calls, {"all_reduce", "barrier"});
}

TEST_P(Mismatches, BetweenACollectiveAndACallOnTheHost) {
  const auto allocate = [](const Caller& caller, bool odd) {
    if (!odd) return caller.all_reduce(caller.plain(11));
    caller.group().allocate_bytes(8);
  };
  const auto split = [](const Caller& caller, bool odd) {
    if (odd) return caller.all_reduce(caller.plain(11));
    caller.group().split(-1);
  };
  expect_mismatch(allocate, {"all_reduce", "allocate"});
  expect_mismatch(split, {"all_reduce", "split"});
}

TEST_P(Mismatches, AmidEnqueuedCallsShowTheCallsAtFault) {
  const auto calls = [](const Caller& caller, bool odd) {
    for (int i = 0; i < 200; ++i) {
      const std::size_t count = i != 100 ? 5 : odd ? 13 : 11;
      caller.all_reduce(caller.plain(count), Reduce::sum, {.stream = caller.group().stream()});
    }
    caller.group().synchronize();
  };
  expect_mismatch(calls, {"11", "13"}, true);
}

TEST_P(Mismatches, SurfaceAtTheLatestWhenTheGroupCloses) {
  const auto calls = [](const Caller& caller, std::size_t count) {
    caller.all_reduce(caller.plain(count), Reduce::sum, {.stream = caller.group().stream()});
  };
  launch(2, [&](Rank& rank) {
    Group group = rank.join();
    const Caller caller(group);
    calls(caller, 11);
    const auto call_and_close = [&] {
      calls(caller, 11 + 2 * group.rank());
      group.close();
    };
    EXPECT_TRUE(throws<Mismatch>(call_and_close, {"rank 0", "rank 1", "11", "13"}));
  });
}

TEST_P(Mismatches, TouchNothingBeyondThePeersShorterBuffer) {
  run(2, [](Group& group, Rank& rank) {
    const Caller caller(group);
    caller.all_reduce(caller.symmetric(large));
    upload(group, caller.symmetric(large), std::vector<float>(large, 1));
    const std::size_t count = group.rank() == 0 ? large : large / 2;
    rank.meet();
    EXPECT_TRUE(throws<Mismatch>([&] { caller.all_reduce(caller.symmetric(count)); }));
    rank.meet();
    Group alone = Group::from_id(Id::create(), 0, 1, rank.options());
    EXPECT_EQ(download(alone, caller.symmetric(large)), std::vector<float>(large, 1));
  });
}

}  // namespace
}  // namespace peerloom::test
