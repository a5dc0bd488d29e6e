// Any call works: every rank count, size, type, operation, placement and algorithm.

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Basics, all_modes);
PEERLOOM_RANK_SUITE(Collectives, usual_modes);
PEERLOOM_RANK_SUITE(ManyRanks, cpu_modes);

/// Runs the call on both kinds of memory, in place and not.
void expect_exact_in_every_placement(Trial& trial, Call call) {
  for (const Memory memory : memories) {
    for (const bool in_place : {false, true}) {
      call.in_place = in_place;
      EXPECT_TRUE(trial.run(call.in(memory)));
    }
  }
}

/// On a GPU each number of ranks is a kernel to compile, and two for a collective with a root.
bool is_worth_compiling(Collective collective, int ranks) {
  return !is_rooted(collective) || ranks <= 3 || ranks == 8;
}

std::vector<Call> reductions_by_every_algorithm() {
  std::vector<Call> calls = calls_of_every_algorithm();
  std::erase_if(calls, [](const Call& call) { return !reduces(call.collective); });
  return calls;
}

/// For sweeps that would compile each of `calls` several times over. SYCL keeps only the algorithms that are
/// the default for the shortest and the longest messages, of the first collective and of `also`.
std::vector<Call> affordable(const Group& group, std::vector<Call> calls,
                             std::optional<Collective> also = {}) {
  if (group.device().backend() != Backend::sycl) return calls;
  const std::set<std::string_view> kept{"one_shot_packets", "staged", "direct", "two_shot_staged",
                                        "two_shot_direct"};
  std::erase_if(calls, [&, first = calls.front().collective](const Call& call) {
    return !kept.contains(call.algorithm) || (call.collective != first && call.collective != also);
  });
  return calls;
}

TEST_P(Basics, SmallAndLargeCallsAreExactOnBothKindsOfMemory) {
  run(2, [](Group& group) {
    Trial trial(group, 4 * mib);
    for (const Collective collective : values_of<Collective>()) {
      for (const std::size_t count : {5, 400'001}) {
        expect_exact_in_every_placement(trial, {.collective = collective, .count = count});
      }
    }
  });
}

TEST_P(Collectives, GiveWhatTheTextbookSays) {
  run(3, [](Group& group) {
    const int rank = group.rank();
    const auto scale = static_cast<float>(rank + 1);
    const DeviceArray<float> input(group, {scale, 10 * scale, 100 * scale});
    const DeviceArray<float> sum(group, std::vector<float>(3));
    const DeviceArray<float> gathered(group, std::vector<float>(9));
    const DeviceArray<float> part(group, {0});
    group.all_reduce(input, sum);
    group.all_gather(input, gathered);
    group.reduce_scatter(input, part);
    EXPECT_EQ(sum.values(), (std::vector<float>{6, 60, 600}));
    EXPECT_EQ(gathered.values(), (std::vector<float>{1, 10, 100, 2, 20, 200, 3, 30, 300}));
    EXPECT_EQ(part.values()[0], (std::vector<float>{6, 60, 600}[rank]));
  });
}

TEST_P(Collectives, WithARootOrABlockForEachPeerGiveWhatTheTextbookSays) {
  run(3, [](Group& group) {
    using Values = std::vector<float>;
    const int rank = group.rank();
    const auto scale = static_cast<float>(rank + 1);
    const DeviceArray<float> input(group, {scale, 10 * scale, 100 * scale});
    const DeviceArray<float> output(group, Values(3));
    group.gather(input.span().first(1), output, 2);
    EXPECT_EQ(output.values(), (rank == 2 ? Values{1, 2, 3} : Values{0, 0, 0}));
    group.broadcast(input, output, 2);
    EXPECT_EQ(output.values(), (Values{3, 30, 300}));
    group.reduce(input, output, Reduce::sum, 2);
    EXPECT_EQ(output.values(), (rank == 2 ? Values{6, 60, 600} : Values{3, 30, 300}));
    group.scatter(input, output.span().first(1), 2);
    EXPECT_EQ(output.values()[0], (Values{3, 30, 300}[rank]));
    group.all_to_all(input, output);
    EXPECT_EQ(output.values(), (std::vector<Values>{{1, 2, 3}, {10, 20, 30}, {100, 200, 300}}[rank]));
  });
}

TEST_P(Collectives, AreExactOnOneToEightRanks) {
  options().staging_bytes = mib;
  for (int size = 1; size <= 8; ++size) {
    if (on_sycl() && size != 1 && size != 3 && size != 7) continue;
    run(size, [](Group& group) {
      Trial trial(group, 2 * mib);
      const auto ranks = static_cast<std::size_t>(group.size());
      for (const Collective collective : values_of<Collective>()) {
        if (on_gpu() && !is_worth_compiling(collective, group.size())) continue;
        if (on_sycl() && group.size() == 7 && collective != Collective::all_reduce) continue;
        const std::size_t beyond_staging = 300'007 / most_blocks(collective, group.size());
        const std::vector<std::size_t> counts = {0, 1, ranks - 1, ranks + 1, 257, 4'099, beyond_staging};
        for (const std::size_t count : counts) {
          expect_exact_in_every_placement(trial, {.collective = collective, .count = count});
        }
      }
    });
  }
}

TEST_P(Collectives, EveryAlgorithmIsExactOnOneToEightRanks) {
  options().staging_bytes = mib;
  for (int size = 1; size <= 8; ++size) {
    if (on_sycl() && size != 3) continue;
    run(size, [](Group& group) {
      Trial trial(group, 2 * mib);
      for (Call call : calls_of_every_algorithm()) {
        // Trees and the like have a kernel per rank, and compiling those for every size takes minutes.
        const bool rank_order = algorithms::find(call.collective, call.algorithm).rank_order;
        if (on_gpu() && !rank_order && group.size() != 3) continue;
        if (on_gpu() && !is_worth_compiling(call.collective, group.size())) continue;
        const std::size_t blocks = most_blocks(call.collective, group.size());
        for (const std::size_t count : std::vector<std::size_t>{0, 1, 7, 1'025, 270'001 / blocks}) {
          call.count = count;
          for (const bool in_place : {false, true}) {
            call.in_place = in_place;
            EXPECT_TRUE(trial.run(call));
          }
        }
      }
    });
  }
}

/// With and without the buffers that only the root needs, on which ranks need not agree.
void expect_exact_with_and_without_unused_buffers(Trial& trial, Call call, const Group& group) {
  for (const std::size_t count :
       std::vector<std::size_t>{0, 5, 270'001 / most_blocks(call.collective, group.size())}) {
    call.count = count;
    for (int turn = 0; turn < 3; ++turn) {
      call.in_place = turn == 2;
      call.omits_unused = (group.rank() + turn) % 2 == 0;
      EXPECT_TRUE(trial.run(call));
    }
  }
}

TEST_P(Collectives, AnyRankMayBeTheRoot) {
  options().staging_bytes = mib;
  for (const int size : runs_kernels() ? std::vector{3} : std::vector{2, 3, 5}) {
    run(size, [](Group& group) {
      Trial trial(group, 2 * mib);
      std::vector<Call> calls = calls_of_every_algorithm();
      for (const Collective collective : values_of<Collective>()) {
        for (const Memory memory : memories) calls.push_back(Call{.collective = collective}.in(memory));
      }
      for (Call call : calls) {
        if (!is_rooted(call.collective) || (on_sycl() && !call.algorithm.empty())) continue;
        for (call.root = runs_kernels() ? 2 : 0; call.root < group.size(); ++call.root) {
          expect_exact_with_and_without_unused_buffers(trial, call, group);
        }
      }
    });
  }
}

TEST_P(Collectives, ABufferThatOnlyTheRootNeedsMayBeOfAnyKindElsewhere) {
  run(3, [](Group& group) {
    Trial trial(group, 4 * mib);
    for (const Collective collective : values_of<Collective>()) {
      if (!is_rooted(collective)) continue;
      for (const Memory memory : memories) {
        Call call = Call{.collective = collective, .count = 300'007}.in(memory);
        Place& unused = only_root_has_input(collective) ? call.input : call.output;
        if (group.rank() == 1) unused.memory = memory == Memory::plain ? Memory::symmetric : Memory::plain;
        EXPECT_TRUE(trial.run(call));
      }
    }
  });
}

TEST_P(Collectives, AreExactOnBothSidesOfEveryPowerOfTwo) {
  run(2, [](Group& group) {
    Trial trial(group, 3 * mib);
    for (const Collective collective : values_of<Collective>()) {
      for (std::size_t power = 2; power <= 256 * kib; power *= 2) {
        for (const std::size_t count : {power - 1, power, power + 1}) {
          const Call call{.collective = collective, .count = count};
          for (const Memory memory : memories) EXPECT_TRUE(trial.run(call.in(memory)));
        }
      }
    }
  });
}

TEST_P(Collectives, EveryTypeAndOperationIsExactOnAnyBits) {
  run(3, [](Group& group) {
    Trial trial(group, 64 * kib);
    const std::vector<Call> calls = affordable(group, reductions_by_every_algorithm());
    std::size_t turn = 0;
    for (const DataType type : values_of<DataType>()) {
      for (const Reduce op : values_of<Reduce>()) {
        // On a device each combination is a kernel to compile, so there the algorithms take turns.
        if (on_sycl() && (static_cast<int>(type) + static_cast<int>(op)) % 2 != 0) continue;
        for (Call call : runs_kernels() ? std::vector{calls[turn++ % calls.size()]} : calls) {
          call.count = 1'031;
          call.type = type;
          call.op = op;
          EXPECT_TRUE(trial.run(call));
          call.data = tune::Data::any_bits;
          EXPECT_TRUE(trial.run(call));
        }
      }
    }
  });
}

TEST_P(Collectives, PreMultipliedSumsOfEveryTypeAreExactOnAnyBits) {
  run(3, [](Group& group) {
    Trial trial(group, 64 * kib);
    const std::vector<Call> calls = affordable(group, reductions_by_every_algorithm());
    std::size_t turn = 0;
    for (const DataType type : values_of<DataType>()) {
      for (Call call : runs_kernels() ? std::vector{calls[turn++ % calls.size()]} : calls) {
        call.count = 1'031;
        call.type = type;
        for (const tune::Data data : {tune::Data::moderate, tune::Data::any_bits}) {
          call.data = data;
          for (const Scaling scaling : {Scaling::number, Scaling::element}) {
            call.scaling = scaling;
            EXPECT_TRUE(trial.run(call));
          }
        }
      }
    }
  });
}

TEST_P(Collectives, PreMultipliedSumsAreExactByEveryAlgorithmOnOneToEightRanks) {
  options().staging_bytes = mib;
  for (const int size : runs_kernels() ? std::vector{3} : std::vector{1, 2, 3, 4, 5, 6, 7, 8}) {
    run(size, [](Group& group) {
      Trial trial(group, 2 * mib);
      for (Call call : affordable(group, reductions_by_every_algorithm(), Collective::reduce)) {
        call.root = group.size() - 1;
        call.input.offset = group.rank();
        for (const std::size_t count :
             std::vector<std::size_t>{0, 1, 1'025, 270'001 / most_blocks(call.collective, group.size())}) {
          call.count = count;
          call.in_place = !call.in_place;
          call.scaling = count == 1'025 ? Scaling::element : Scaling::number;
          EXPECT_TRUE(trial.run(call));
        }
      }
    });
  }
}

TEST_P(Collectives, ThoseThatOnlyCopyPassAnyBitsOfEveryTypeThrough) {
  run(3, [](Group& group) {
    Trial trial(group, 256 * kib);
    std::vector<Call> calls = calls_of_every_algorithm();
    std::erase_if(calls, [](const Call& call) { return reduces(call.collective); });
    for (Call call : affordable(group, calls)) {
      call.count = 10'007;
      call.data = tune::Data::any_bits;
      for (const DataType type : values_of<DataType>()) {
        call.type = type;
        EXPECT_TRUE(trial.run(call));
      }
    }
  });
}

TEST_P(Collectives, BuffersMayLieAtAnyOffsetAndADifferentOneOnEachRank) {
  run(3, [](Group& group) {
    Trial trial(group, 256 * kib);
    const auto rank = static_cast<std::size_t>(group.rank());
    for (Call call : affordable(group, calls_of_every_algorithm(), Collective::all_gather)) {
      for (const DataType type : {DataType::uint8, DataType::bfloat16, DataType::float32}) {
        call.type = type;
        for (std::size_t shift = 0; shift <= 16; ++shift) {
          call.count = shift % 2 == 0 ? 3 + shift : 5'003 + shift;
          // Even at shift 0 only rank 0 is aligned, so no rank may judge alignment by its own buffers.
          call.input.offset = shift + 5 * rank;
          call.output.offset = 3 * shift + 64 * rank;
          EXPECT_TRUE(trial.run(call));
        }
      }
    }
  });
}

TEST_P(Collectives, RanksMayDifferInAllocationAndInWorkingInPlace) {
  run(3, [](Group& group) {
    Trial trial(group, 2 * mib);
    for (Call call : calls_of_every_algorithm()) {
      for (int turn = 0; turn < 3; ++turn) {
        call.count = turn == 0 ? 11 : 100'003;
        call.in_place = group.rank() == turn;
        call.swapped = group.rank() == (turn + 1) % 3;
        EXPECT_TRUE(trial.run(call.in(Memory::symmetric)));
      }
    }
  });
}

TEST_P(Collectives, InputAndOutputMayBeOfDifferentKindsOfMemory) {
  run(3, [](Group& group) {
    Trial trial(group, 4 * mib);
    for (const Collective collective : values_of<Collective>()) {
      for (const std::size_t count : {3, 300'007}) {
        EXPECT_TRUE(trial.run({.collective = collective, .count = count, .input = {Memory::symmetric}}));
        EXPECT_TRUE(trial.run({.collective = collective, .count = count, .output = {Memory::symmetric}}));
      }
    }
  });
}

TEST_P(Collectives, RanksMayDifferInKindOfMemoryForSmallMessages) {
  run(3, [](Group& group) {
    Trial trial(group, kib);
    for (const Collective collective : values_of<Collective>()) {
      const Call call{.collective = collective, .count = 4};
      EXPECT_TRUE(trial.run(call.in(group.rank() == 1 ? Memory::symmetric : Memory::plain)));
    }
  });
}

TEST_P(Collectives, EmptyCallsNeedNoMemory) {
  run(3, [](Group& group) {
    std::vector<float> nothing;
    group.all_reduce(nothing, nothing);
    group.all_gather(nothing, nothing);
    group.reduce_scatter(nothing, nothing);
    group.all_to_all(nothing, nothing);
    group.broadcast(nothing, nothing, 0);
    group.reduce(nothing, nothing, Reduce::sum, 0);
    group.gather(nothing, nothing, 0);
    group.scatter(nothing, nothing, 0);
    EXPECT_EQ(sum_over(group, 1), 3);
  });
}

TEST_P(Collectives, RanksMayAskForDifferentStagingAndBlockLimits) {
  launch(3, [](Rank& rank) {
    rank.options().staging_bytes = (3 - rank.number()) * mib + 12'345;
    rank.options().max_blocks = 1 + (rank.number() + 2) % 3;
    Group group = rank.join();
    Trial trial(group, 4 * mib);
    for (Call call : calls_of_every_algorithm()) {
      call.count = 300'007;
      EXPECT_TRUE(trial.run(call));
    }
  });
}

TEST_P(ManyRanks, SixtyFourAreExactWithEveryAlgorithm) {
  options().staging_bytes = mib;
  options().timeout = std::chrono::seconds(120);
  run(64, [](Group& group) {
    Trial trial(group, 64 * kib);
    for (Call call : calls_of_every_algorithm()) {
      call.root = 41;
      for (const std::size_t count : {1, 203}) {
        call.count = count;
        EXPECT_TRUE(trial.run(call));
      }
    }
    EXPECT_TRUE(trial.run({.count = 10'007}));
    EXPECT_TRUE(trial.run({.count = 3, .scaling = Scaling::number}));
    EXPECT_TRUE(trial.run({.count = 10'007, .type = DataType::float8_e4m3, .scaling = Scaling::element}));
  });
}

}  // namespace
}  // namespace peerloom::test
