#include <limits>
#include <utility>

#include "plan/verdicts.hpp"

namespace peerloom::plan {
namespace {

using Kind = Finding::Kind;

Chunk input(int rank) { return {rank, Buffer::input, 0}; }
Chunk output(int rank, int index = 0) { return {rank, Buffer::output, index}; }
Chunk scratch(int rank) { return {rank, Buffer::scratch, 0}; }
Chunk packet(int rank) { return {rank, Buffer::packets, 0}; }

Step copy(Chunk from, std::vector<Chunk> to) { return {.sources = {from}, .destinations = std::move(to)}; }
Step sum(std::vector<Chunk> from, std::vector<Chunk> to) {
  return {.kind = Step::Kind::reduce,
          .sources = std::move(from),
          .destinations = std::move(to),
          .completes = true};
}
Step signal_to(int peer, int flag = 0) { return {.kind = Step::Kind::signal, .flags = {{peer, flag}}}; }
Step wait_for(int peer, int flag = 0) { return {.kind = Step::Kind::wait, .flags = {{peer, flag}}}; }

/// Two ranks with the same steps, given the rank and its peer.
template <class StepsOf>
Plan pair_of(StepsOf steps_of) {
  return {
      .name = "pair", .scratch_chunks = 1, .flags = 2, .depth = 2, .steps = {steps_of(0, 1), steps_of(1, 0)}};
}

/// Sound. Most tests break it in one place.
Plan exchange() {
  return pair_of([](int rank, int peer) {
    return std::vector{copy(input(rank), {scratch(peer)}), signal_to(peer), wait_for(peer),
                       sum({input(rank), scratch(rank)}, {output(rank)})};
  });
}

Plan packet_exchange() {
  Plan plan = pair_of([](int rank, int peer) {
    return std::vector{copy(input(rank), {packet(peer)}), sum({input(rank), packet(rank)}, {output(rank)})};
  });
  plan.packet_chunks = 1;
  return plan;
}

template <class Change>
Plan with(Change change, Plan plan = exchange()) {
  change(plan);
  return plan;
}

template <class Change>
Plan with_step(int index, Change change) {
  return with([&](Plan& plan) { change(plan.steps[1][index]); });
}

TEST(Verify, AcceptsSoundPlansAndSeesTheirOrder) {
  EXPECT_TRUE(is_sound(exchange()));
  EXPECT_TRUE(is_sound(packet_exchange()));
  EXPECT_FALSE(verify(exchange()).rank_order);
  const Report ordered = verify(with_step(3, [](Step& s) { std::swap(s.sources[0], s.sources[1]); }));
  EXPECT_TRUE(ordered.sound() && ordered.rank_order);
  EXPECT_EQ(ordered.roundings, 1);
}

TEST(Verify, Malformed) {
  constexpr int huge = std::numeric_limits<int>::max();
  EXPECT_TRUE(is_refused(Plan{}, Kind::malformed, "ranks must be"));
  for (const auto size : {&Plan::split, &Plan::workers, &Plan::scratch_chunks, &Plan::packet_chunks,
                          &Plan::flags, &Plan::depth}) {
    for (const int value : {-1, huge})
      EXPECT_TRUE(is_refused(with([&](Plan& p) { p.*size = value; }), Kind::malformed));
  }
  const auto refuses = [](int step, void (*change)(Step&), std::string_view words) {
    return is_refused(with_step(step, change), Kind::malformed, words);
  };
  EXPECT_TRUE(refuses(
      0, [](Step& s) { s.sources.clear(); }, "rank 1, worker 0, step 0 (copy) must have"));
  EXPECT_TRUE(refuses(
      0, [](Step& s) { s.destinations = {input(0)}; }, "read-only"));
  EXPECT_TRUE(refuses(
      0, [](Step& s) { s.destinations.push_back(scratch(0)); }, "twice"));
  EXPECT_TRUE(refuses(
      0, [](Step& s) { s.completes = true; }, "is no reduce"));
  EXPECT_TRUE(refuses(
      0, [](Step& s) { s.extent = output(0); }, "not an input chunk"));
  EXPECT_TRUE(refuses(
      1, [](Step& s) { s.sources = {input(0)}; }, "has chunks"));
  EXPECT_TRUE(refuses(
      1, [](Step& s) { s.kind = static_cast<Step::Kind>(9); }, "no known kind"));
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.steps[0][1].sources[1] = packet(1); }, packet_exchange()),
                         Kind::malformed, "a peer's packets"));
}

TEST(Verify, Bounds) {
  EXPECT_TRUE(is_refused(with_step(0, [](Step& s) { s.destinations[0].index = 1; }), Kind::bounds,
                         "names scratch[1] of rank 0, but that buffer has 1 chunks"));
  EXPECT_TRUE(is_refused(with_step(0, [](Step& s) { s.sources[0].rank = -1; }), Kind::bounds, "rank -1"));
  EXPECT_TRUE(is_refused(with_step(0, [](Step& s) { s.worker = 1; }), Kind::bounds, "worker 1"));
  EXPECT_TRUE(is_refused(with_step(2, [](Step& s) { s.flags[0].index = 2; }), Kind::bounds, "flag 2"));
}

TEST(Verify, Unbalanced) {
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.steps[0].push_back(signal_to(1, 1)); }), Kind::unbalanced,
                         "no step waits"));
  EXPECT_TRUE(
      is_refused(with([](Plan& p) { p.steps[0].push_back(signal_to(1)); }), Kind::unbalanced, "and so does"));
  EXPECT_TRUE(is_refused(with_step(2, [](Step& s) { s.distance = 1; }), Kind::unbalanced, "at distance 1"));
  EXPECT_TRUE(
      is_refused(with_step(2, [](Step& s) { s.flags[0].peer = 1; }), Kind::unbalanced, "expects flag 0"));
}

TEST(Verify, DeadlockShowsTheCycle) {
  const auto wait_first = [](Plan& plan) {
    for (auto& steps : plan.steps) std::swap(steps[1], steps[2]);
  };
  EXPECT_TRUE(
      is_refused(with(wait_first), Kind::deadlock,
                 "rank 0, worker 0, step 1 (wait) waits for rank 1, worker 0, step 2 (signal), which is "
                 "held up by rank 1, worker 0, step 1 (wait), which waits for rank 0, worker 0, step 2"));
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.steps[0].push_back(wait_for(1, 1)); }), Kind::deadlock,
                         "no step sets"));

  const auto read_first = [](Plan& plan) {
    for (auto& steps : plan.steps) std::swap(steps[0], steps[1]);
  };
  EXPECT_TRUE(is_refused(with(read_first, packet_exchange()), Kind::deadlock, "held up"));
}

TEST(Verify, DeadlockThatOnlyLaterRoundsMeet) {
  // Each rank's credit for round k + 1 is due before the iteration that sends it.
  const auto add_late_credits = [](Plan& plan) {
    for (const int rank : {0, 1}) {
      Step wait = wait_for(1 - rank, 1);
      Step signal = signal_to(1 - rank, 1);
      wait.distance = signal.distance = signal.stage = 1;
      plan.steps[rank].insert(plan.steps[rank].end(), {wait, signal});
    }
  };
  EXPECT_TRUE(is_refused(with(add_late_credits), Kind::deadlock, "of round 1"));
}

TEST(Verify, WorkersNeedSignalsBetweenThemAndMustFold) {
  Plan plan = exchange();
  plan.workers = 2;
  plan.steps[0][2].worker = plan.steps[0][3].worker = 1;
  EXPECT_TRUE(is_refused(plan, Kind::race, "rank 0, worker 1, step 3 (reduce) writes output[0]"));

  plan.steps[0][1].flags.push_back({0, 1});
  plan.steps[0][2].flags.push_back({0, 1});
  // The copying worker never waits, so it can run any number of rounds ahead.
  EXPECT_TRUE(is_refused(plan, Kind::race, "in round 2"));

  plan.flags = 3;
  for (const int rank : {0, 1}) {
    auto& steps = plan.steps[rank];
    Step wait = wait_for(1 - rank, 2);
    Step credit = signal_to(1 - rank, 2);
    wait.distance = credit.distance = 2;
    credit.worker = steps.back().worker;
    steps.insert(steps.begin(), wait);
    steps.push_back(credit);
  }
  EXPECT_TRUE(is_sound(plan));

  std::swap(plan.steps[0][2], plan.steps[0][3]);
  EXPECT_TRUE(is_refused(plan, Kind::deadlock, "as one worker"));
}

TEST(Verify, RaceWithTheCallerAfterTheCall) {
  Plan plan = pair_of([](int rank, int peer) {
    return rank == 0 ? std::vector{sum({input(0), input(1)}, {output(0), output(1)}), signal_to(peer)}
                     : std::vector{wait_for(peer)};
  });
  EXPECT_TRUE(is_sound(plan));
  std::swap(plan.steps[0][0], plan.steps[0][1]);
  EXPECT_TRUE(is_refused(plan, Kind::race, "reads input[0] of rank 1, but rank 1 may have returned"));
}

TEST(Verify, RaceOnlyInPlace) {
  const Plan plan = pair_of([](int rank, int peer) {
    return std::vector{sum({input(0), input(1)}, {output(rank)}), signal_to(peer), wait_for(peer)};
  });
  EXPECT_TRUE(is_refused(plan, Kind::race, "in a call in place"));
}

TEST(Verify, RaceBetweenRounds) {
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.depth = 1; }), Kind::race, "in round 1"));
}

TEST(Verify, APacketOrdersNothingElse) {
  Plan plan = packet_exchange();
  plan.steps[0].insert(plan.steps[0].begin(), copy(input(0), {scratch(1)}));
  plan.steps[1].push_back(copy(scratch(1), {scratch(0)}));
  EXPECT_TRUE(is_refused(plan, Kind::race, "scratch[0] of rank 1"));

  const auto send_again = [](Plan& p) { p.steps[0].push_back(p.steps[0][0]); };
  EXPECT_TRUE(is_refused(with(send_again, packet_exchange()), Kind::race, "written once"));
}

TEST(Verify, WrongResult) {
  const auto refuses = [](const Plan& plan, std::string_view words) {
    return is_refused(plan, Kind::wrong_result, words);
  };
  EXPECT_TRUE(
      refuses(pair_of([](int, int) { return std::vector<Step>{}; }), "no step writes output[0] of rank 0"));
  EXPECT_TRUE(refuses(with_step(3, [](Step& s) { s.sources.pop_back(); }), "lacks the input of rank 0"));
  EXPECT_TRUE(refuses(with_step(3, [](Step& s) { s.sources.push_back(input(1)); }), "rank 1 twice"));
  EXPECT_TRUE(refuses(with_step(3, [](Step& s) { s.sources[0] = output(1); }), "before anything is written"));
  EXPECT_TRUE(refuses(with_step(3, [](Step& s) { s.completes = false; }), "would not be divided"));
  EXPECT_TRUE(
      refuses(with([](Plan& p) { p.steps[0].push_back(sum({output(0)}, {output(0)})); }), "divided twice"));
}

TEST(Verify, AWriteMayNotOverrunAnOutputChunkThatIsPutRightLater) {
  Plan plan{.name = "one",
            .collective = Collective::all_gather,
            .split = 2,
            .steps = {{}},
            .modes = Modes::out_of_place};
  Step second = copy({0, Buffer::input, 1}, {output(0, 1)});
  second.extent.index = 1;
  plan.steps[0] = {copy(input(0), {output(0)}), second};
  EXPECT_TRUE(is_sound(plan));
  plan.steps[0][0].destinations.push_back(output(0, 1));
  EXPECT_TRUE(is_refused(plan, Kind::wrong_result, "output[1] of rank 0 is part 1"));
}

TEST(Verify, ChecksOnlyTheModesThatAPlanIsFor) {
  Plan apart = with([](Plan& p) { p.steps[0].push_back(p.steps[0].back()); });
  apart.modes = Modes::out_of_place;
  EXPECT_TRUE(is_sound(apart));
  apart.modes = Modes::in_place;
  EXPECT_TRUE(is_refused(apart, Kind::wrong_result, "twice"));

  Plan gather = pair_of([](int rank, int peer) {
    return std::vector{copy(output(rank, rank), {output(peer, rank)}), signal_to(peer), wait_for(peer)};
  });
  gather.collective = Collective::all_gather;
  EXPECT_TRUE(is_refused(gather, Kind::wrong_result, "before anything is written"));
  gather.modes = Modes::in_place;
  EXPECT_TRUE(is_sound(gather));
}

TEST(Verify, FindingsCarryTheStepsThatTheyName) {
  const auto places = [](const Plan& plan) { return verify(plan).findings.at(0).places; };
  const auto wait_first = [](Plan& plan) {
    for (auto& steps : plan.steps) std::swap(steps[1], steps[2]);
  };
  EXPECT_EQ(places(with(wait_first)), (std::vector<Location>{{0, 0, 1}, {1, 0, 2}, {1, 0, 1}, {0, 0, 2}}));
  const auto on_own_worker = [](Plan& plan) {
    plan.workers = 2;
    plan.steps[0][3].worker = 1;
  };
  EXPECT_EQ(places(with(on_own_worker)), (std::vector<Location>{{1, 0, 0}, {0, 1, 3}}));
  EXPECT_EQ(places(with_step(3, [](Step& s) { s.sources.pop_back(); })), (std::vector<Location>{{1, 0, 3}}));
}

TEST(Verify, CountsTrafficBetweenRanksAndHosts) {
  EXPECT_EQ(verify(exchange()).between_ranks.chunks, 2);
  EXPECT_EQ(verify(exchange()).between_hosts.chunks, 0);
  EXPECT_EQ(verify(with([](Plan& p) { p.hosts = {1, 0}; })).between_hosts.messages, 2);
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.hosts = {0}; }), Kind::malformed, "hosts for 1"));
  EXPECT_TRUE(is_refused(with([](Plan& p) { p.hosts = {0, 2}; }), Kind::malformed, "hosts must be"));
}

TEST(Verify, RefusesAProofThatWouldTakeTooLong) {
  Plan plan = exchange();
  plan.steps[0].back().stage = 4095;
  plan.steps[0].resize(40'000, plan.steps[0].back());
  EXPECT_TRUE(is_refused(plan, Kind::malformed, "too large to verify"));
}

TEST(Verify, WrongResultWhereOnlySomeRanksCallInPlace) {
  // In place the ranks swap their inputs first, which does no harm only if both do.
  Plan plan{.name = "swap", .scratch_chunks = 1, .packet_chunks = 2, .steps = {}};
  for (const int rank : {0, 1}) {
    const Chunk input{rank, Buffer::input, 0};
    const Chunk output{rank, Buffer::output, 0};
    const Chunk kept{rank, Buffer::scratch, 0};
    plan.steps.push_back({
        {.sources = {input}, .destinations = {{1 - rank, Buffer::packets, 0}}, .extent = input},
        {.sources = {{rank, Buffer::packets, 0}}, .destinations = {output}, .extent = input},
        {.sources = {input}, .destinations = {{1 - rank, Buffer::packets, 1}, kept}, .extent = input},
        {.kind = Step::Kind::reduce,
         .sources = {kept, {rank, Buffer::packets, 1}},
         .destinations = {output},
         .extent = input,
         .completes = true},
    });
  }
  EXPECT_TRUE(is_refused(plan, Finding::Kind::wrong_result, "after the output that lies over it"));
  plan.modes = Modes::in_place;
  EXPECT_TRUE(is_sound(plan));
}

TEST(Verify, DeadlockOnPacketsThatAreNeverSentThoughNoResultIsStated) {
  const Chunk first{0, Buffer::input, 0};
  const Chunk last{0, Buffer::input, 1};
  const Chunk packets{1, Buffer::packets, 0};
  const Plan plan{
      .name = "short",
      .split = 2,
      .packet_chunks = 1,
      .steps = {{{.sources = {last}, .destinations = {packets}, .extent = last}},
                {{.sources = {packets}, .destinations = {{1, Buffer::output, 0}}, .extent = first}}},
      .custom = CustomCollective{}};
  EXPECT_TRUE(is_refused(plan, Finding::Kind::deadlock, "may be shorter"));
}

TEST(Verify, WrongResultOnlyInPlace) {
  const auto reduce_again = [](Plan& plan) { plan.steps[0].push_back(plan.steps[0].back()); };
  EXPECT_TRUE(is_refused(with(reduce_again), Kind::wrong_result, "in a call in place"));
}

}  // namespace
}  // namespace peerloom::plan
