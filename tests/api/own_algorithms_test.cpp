// Programs of the user's own, added to a group.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "api/internals.hpp"
#include "peerloom/program.hpp"
#include "support/fixture.hpp"
#include "support/pattern.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(OwnAlgorithms, usual_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(OwnAlgorithms, std::span(modes_across_hosts).first(2));

/// Rank 0 sums the inputs where they are, and writes every output.
Program star(int ranks, const ProgramOptions& options = {}) {
  Program program("star", Collective::all_reduce, ranks, options);
  for (int part = 0; part < options.split; ++part) {
    program.reduce_in_rank_order([&](int rank) { return program.input(rank, part); },
                                 program.output(0, part));
    for (const int peer : program.peers_of(0))
      program.copy(program.output(0, part), program.output(peer, part));
  }
  return program;
}

/// The same through scratch, with many chunks.
Program star_by_post(int ranks, int split) {
  Program program("by_post", Collective::all_reduce, ranks, {.split = split});
  for (int part = 0; part < split; ++part) {
    std::vector<Chunk> terms;
    terms.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) terms.push_back(program.input(rank, part));
    const Chunk sum = program.reduce_at(0, terms);
    for (int rank = 0; rank < ranks; ++rank)
      program.copy(program.send(sum, rank), program.output(rank, part));
  }
  return program;
}

Plan broadcast_from(int root, int ranks) {
  Program program("spray", Collective::broadcast, ranks, {.root = root});
  for (int rank = 0; rank < ranks; ++rank) program.copy(program.input(root), program.output(rank));
  return program.lower();
}

/// Each rank gets its two neighbours' second blocks, combined.
Plan neighbours(int ranks) {
  Program program("neighbours", CustomCollective{.input_blocks = 2, .in_place = true}, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector terms{program.input((rank + ranks - 1) % ranks, 1),
                            program.input((rank + 1) % ranks, 1)};
    program.reduce(terms, program.output(rank));
    program.require(program.output(rank), terms);
  }
  return program.lower();
}

void expect_exact_on_any_buffers(Group& group, Trial& trial, std::string_view name,
                                 std::initializer_list<std::size_t> counts) {
  group.set_default(Collective::all_reduce, name);
  for (const std::size_t count : counts) {
    for (const Memory memory : memories) {
      for (const bool in_place : {false, true})
        EXPECT_TRUE(trial.run(Call{.count = count, .in_place = in_place}.in(memory)));
    }
  }
}

TEST_P(OwnAlgorithms, RunOnAnyBuffersInEitherMode) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    Trial trial(group, 2 * mib);
    group.add_algorithm(star(3).lower());
    group.add_algorithm(star(3, {.modes = Modes::out_of_place}).lower().renamed("apart"));
    for (const char* name : {"star", "apart"})
      expect_exact_on_any_buffers(group, trial, name, {0, 1, 1'000, 400'003});
  });
}

TEST_P(OwnAlgorithms, RunWithWhateverOptionsTheyWereLowered) {
  options().staging_bytes = mib;
  run(2, [](Group& group) {
    Trial trial(group, 2 * mib);
    int number = 0;
    for (const LoweringOptions& lowering :
         std::vector<LoweringOptions>{{.protocol = Protocol::packets, .workers = 2, .threads = 1'024},
                                      {.workers = 3, .threads = 1, .replicas = 2},
                                      {.pipelined = true, .threads = 200, .replicas = 1'024}}) {
      const std::string name = "lowered " + std::to_string(++number);
      group.add_algorithm(star_by_post(2, 5).lower(lowering).renamed(name));
      expect_exact_on_any_buffers(group, trial, name, {7, 300'007});
    }
  });
}

TEST_P(OwnAlgorithms, MayHaveMoreChunksThanAnyBuiltIn) {
  // A kernel with so many steps would take long to compile, and a device has room for them anyway.
  const int split = runs_kernels() ? 8 : 1'500;
  run(2, [&](Group& group) {
    Trial trial(group, 2 * mib);
    group.add_algorithm(star_by_post(2, split).lower({.protocol = Protocol::packets}));
    expect_exact_on_any_buffers(group, trial, "by_post", {3, 300'007});
    EXPECT_TRUE(trial.run({.count = 100, .algorithm = "one_shot"}));
  });
}

TEST_P(OwnAlgorithms, BecomeTheDefaultForARangeOfSizes) {
  run(3, [](Group& group) {
    Trial trial(group, mib);
    const DeviceArray<float> data(group, std::vector<float>(3'000));
    const auto chosen = [&](std::size_t count) {
      return Internals::engine(group).algorithm_for(
          {.input = data.span().first(count), .output = data.span().first(count)});
    };
    group.add_algorithm(star(3).lower());
    group.set_default(Collective::all_reduce, "star", 40, 8'000);
    group.set_default(Collective::all_reduce, "ring", 400, 800);
    group.set_default(Collective::all_reduce, "two_shot_direct");
    for (const std::size_t count : {10, 99, 201, 2'000}) EXPECT_EQ(chosen(count), "star");
    for (const std::size_t count : {100, 200}) EXPECT_EQ(chosen(count), "ring");
    for (const std::size_t count : {9, 2'001})
      EXPECT_TRUE(chosen(count).starts_with(across_hosts() ? "hierarchical" : "one_shot")) << count;
    EXPECT_TRUE(trial.run({.count = 1'001}));
    EXPECT_TRUE(trial.run(Call{.count = 1'001}.in(Memory::symmetric)));
  });
}

TEST_P(OwnAlgorithms, ServeTheRootsThatTheyHavePlansFor) {
  run(3, [](Group& group) {
    const Memories<> data(group, 1'000);
    const auto broadcast = [&](Memory memory, int root, std::string_view name) {
      upload(group, data.in(memory), pattern(static_cast<std::uint64_t>(group.rank()), 1'000));
      group.broadcast(data.in(memory), data.in(memory), root, {.algorithm = name});
      return download(group, data.in(memory)) == pattern(static_cast<std::uint64_t>(root), 1'000);
    };
    for (const int root : {0, 2}) group.add_algorithm(broadcast_from(root, 3));
    group.set_default(Collective::broadcast, "spray");
    for (const Memory memory : memories) EXPECT_TRUE(broadcast(memory, 2, "spray"));
    EXPECT_TRUE(throws<InvalidArgument>([&] { broadcast(Memory::plain, 1, "spray"); }, {"spray", "root 1"}));
    EXPECT_TRUE(broadcast(Memory::plain, 1, ""));

    // No peer touches the root's input, so its kind makes no difference.
    upload(group, data.in(Memory::plain), pattern(9, 1'000));
    group.broadcast(data.in(Memory::plain), data.in(Memory::symmetric), 0, {.algorithm = "spray"});
    EXPECT_EQ(download(group, data.in(Memory::symmetric)), pattern(9, 1'000));
  });
}

TEST_P(OwnAlgorithms, MayDefineTheirOwnCollective) {
  options().staging_bytes = mib;
  run(4, [](Group& group) {
    constexpr std::size_t count = 150'001;
    const Memories<> data(group, 3 * count);
    group.add_algorithm(neighbours(4));
    const auto input_of = [](int rank) { return pattern(static_cast<std::uint64_t>(rank % 4), 2 * count); };
    std::vector<std::uint32_t> expected(count);
    const std::vector<std::uint32_t> left = input_of(group.rank() + 3);
    const std::vector<std::uint32_t> right = input_of(group.rank() + 1);
    for (std::size_t i = 0; i < count; ++i) expected[i] = std::max(left[count + i], right[count + i]);
    for (const Memory memory : memories) {
      const auto input = data.in(memory).first(2 * count);
      for (const auto output : {data.in(memory).last(count), input.first(count)}) {
        upload(group, input, input_of(group.rank()));
        group.run("neighbours", input, output, Reduce::max);
        EXPECT_TRUE(download(group, output) == expected);
      }
    }
    const auto all = data.in(Memory::plain);
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.run("neighbours", all.first(4), all.subspan(2, 2)); },
                                        {"overlap"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.run("neighbours", all.first(4), all.last(3)); },
                                        {"must have 6"}));
    EXPECT_TRUE(throws<InvalidArgument>(
        [&] { group.run("neighbours", all.first(4), all.last(2), Reduce::average); }, {"average"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.run("ring", all.first(4), all.last(2)); },
                                        {"ring", "neighbours"}));
  });
}

TEST_P(OwnAlgorithms, ThatCannotRunAreRefusedOnAllRanksAndLeaveTheGroupUsable) {
  run(3, [](Group& group) {
    const auto refused = [&](const Plan& plan, const std::vector<std::string>& phrases) {
      return throws<InvalidArgument>([&] { group.add_algorithm(plan); }, phrases);
    };
    Program idle("idle", Collective::all_reduce, 3);
    for (int rank = 0; rank < 3; ++rank) idle.copy(idle.input(rank), idle.output(rank));
    EXPECT_TRUE(refused(idle.lower(), {"idle", "wrong_result"}));
    EXPECT_TRUE(refused(group.rank() == 2 ? idle.lower() : star(3).lower(), {"rank 2", "idle"}));
    EXPECT_TRUE(refused(star(2).lower(), {"2 ranks", "has 3"}));
    group.add_algorithm(star(3).lower());
    group.add_algorithm(star(3).lower());
    EXPECT_TRUE(refused(star(3, {.split = 2}).lower(), {"name of another"}));

    const DeviceArray<float> data(group, {1});
    EXPECT_TRUE(throws<InvalidArgument>(
        [&] { group.all_reduce(data, data, Reduce::sum, {.algorithm = "idle"}); }, {"idle", "ring", "star"}));
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { group.set_default(Collective::all_gather, "star"); }, {"star"}));
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { group.set_default(Collective::all_reduce, "star", 2, 1); }, {"empty"}));
    EXPECT_EQ(sum_over(group, 1), 3);
  });
}

TEST_P(OwnAlgorithms, ThatDifferBetweenRanksAreAMismatch) {
  run(2, [](Group& group) {
    EXPECT_TRUE(throws<Mismatch>([&] { group.add_algorithm(star(2, {.split = 1 + group.rank()}).lower()); },
                                 {"add_algorithm", "star"}));
  });
  run(2, [](Group& group) {
    EXPECT_TRUE(throws<Mismatch>(
        [&] { group.set_default(Collective::all_reduce, "ring", 0, group.rank() == 0 ? 11 : 13); },
        {"11", "13"}));
  });
  // Across hosts, a plan is staged whatever the buffers are.
  if (across_hosts()) return;
  run(2, [](Group& group) {
    const Memories<> data(group, 9);
    group.add_algorithm(star(2).lower());
    const auto own = data.in(memories.at(static_cast<std::size_t>(group.rank())));
    EXPECT_TRUE(
        throws<Mismatch>([&] { group.all_reduce(own, own, Reduce::sum, {.algorithm = "star"}); }, {"plain"}));
  });
}

}  // namespace
}  // namespace peerloom::test
