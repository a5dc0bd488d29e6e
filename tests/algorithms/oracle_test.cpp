// No plan that the verifier accepts can go wrong in any interleaving.

#include "algorithms/oracle.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "algorithms/catalog.hpp"
#include "algorithms/programs.hpp"
#include "plan/lower.hpp"
#include "plan/staging.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::algorithms {
namespace {

using plan::Chunk;
using plan::Plan;
using plan::Step;

std::vector<Plan> small_plans() {
  std::vector<Plan> plans;
  for (const Algorithm& algorithm : catalog()) {
    for (const int ranks : {2, 3}) plans.push_back(algorithm.build_on_hosts(ranks, 2, 1));
  }
  for (const auto program : {all_reduce_two_shot, all_reduce_ring, all_gather_one_shot, all_reduce_tree}) {
    plans.push_back(lower(program(2), {.workers = 2}));
    plans.push_back(lower(program(2), {.protocol = plan::Protocol::packets, .workers = 2}));
    plans.push_back(lower(program(3), {.depth = 1}));
  }
  plans.push_back(lower(all_gather_one_shot(2), {.pipelined = true, .depth = 2}));
  plans.push_back(lower(all_reduce_direct(2), {.workers = 2}));
  return plans;
}

/// Many changes keep both ends of a flag in step. Others would seldom get past the first checks.
class Mutator {
 public:
  explicit Mutator(int seed) : random_(seed) {}

  Plan mutate(Plan plan) {
    for (int changes = 1 + pick(2); changes > 0; --changes) {
      const int rank = pick(plan.ranks());
      if (plan.steps[rank].empty()) continue;
      const int index = pick(plan.steps[rank].size());
      Step& step = plan.steps[rank][index];
      if (pick(2) == 0) {
        change_timing(plan, plan.steps[rank], index);
      } else if (moves_data(step)) {
        change_move(plan, step);
      } else if (!step.flags.empty()) {
        change_flag(plan, rank, step);
      }
    }
    return plan;
  }

 private:
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }

  void change_timing(Plan& plan, std::vector<Step>& steps, int index) {
    const Step step = steps[index];
    switch (pick(8)) {
      case 0: steps.erase(steps.begin() + index); break;
      case 1: steps.insert(steps.begin() + pick(steps.size() + 1), step); break;
      case 2: steps[index].stage = std::max(0, step.stage + 2 * pick(2) - 1); break;
      case 3: plan.depth = std::max(1, plan.depth - 1); break;
      case 4:
        plan.workers = 2;
        steps[index].worker = 1 - step.worker;
        break;
      case 5: std::swap(steps[index], steps[(index + 1) % steps.size()]); break;
      default: steps.erase(steps.begin() + index); steps.insert(steps.begin() + pick(steps.size() + 1), step);
    }
  }

  void change_move(const Plan& plan, Step& step) {
    auto& chunks = pick(2) == 0 ? step.sources : step.destinations;
    Chunk& chunk = chunks[pick(chunks.size())];
    switch (pick(7)) {
      case 0: chunk.rank = pick(plan.ranks()); break;
      case 1: chunk.index = pick(chunk.index + 2); break;
      case 2: chunk.buffer = static_cast<plan::Buffer>(pick(4)); break;
      case 3: step.extent.index = pick(plan.split); break;
      case 4: step.completes = !step.completes; break;
      case 5: chunks.push_back({pick(plan.ranks()), chunk.buffer, pick(chunk.index + 1)}); break;
      default: chunks.resize(std::max<std::size_t>(chunks.size() - 1, 1));
    }
  }

  void change_flag(Plan& plan, int rank, Step& step) {
    plan::Flag& chosen = step.flags[pick(step.flags.size())];
    const int change = pick(4);
    if (change == 0) {
      chosen.index = pick(plan.flags);
      return;
    }
    const auto name = [](int at, const Step& end, const plan::Flag& flag) {
      return std::pair(end.kind == Step::Kind::wait ? at : flag.peer, flag.index);
    };
    const auto target = name(rank, step, chosen);
    const int distance = pick(4);
    for (int at = 0; at < plan.ranks(); ++at) {
      for (Step& end : plan.steps[at]) {
        const auto is_target = [&](const plan::Flag& flag) { return name(at, end, flag) == target; };
        if (change > 1) std::erase_if(end.flags, is_target);
        if (std::ranges::any_of(end.flags, is_target)) end.distance = distance;
      }
      std::erase_if(plan.steps[at], [](const Step& end) { return !moves_data(end) && end.flags.empty(); });
    }
  }

  std::mt19937 random_;
};

TEST(Oracle, AgreesThatTheOriginalsAreSound) {
  for (const Plan& plan : small_plans()) {
    EXPECT_TRUE(is_sound(plan)) << plan.name;
    EXPECT_EQ(oracle::find_fault(plan), "") << plan.name;
  }
}

TEST(Oracle, NoUnsoundMutantPasses) {
  const std::vector<Plan> plans = small_plans();
  std::map<std::string, int> faults;
  int unsound = 0;
  int accepted = 0;
  for (int seed = 0; seed < 9000; ++seed) {
    const Plan& original = plans[seed % plans.size()];
    const Plan mutant = Mutator(seed).mutate(original);
    if (mutant == original) continue;
    const std::string fault = oracle::find_fault(mutant);
    const bool passes = verify(mutant).sound();
    ASSERT_TRUE(fault.empty() || !passes) << "seed " << seed << ", " << original.name << ": " << fault;
    ++faults[fault];
    unsound += fault.empty() ? 0 : 1;
    accepted += passes ? 1 : 0;
  }
  RecordProperty("unsound", unsound);
  RecordProperty("sound", faults[""]);
  RecordProperty("accepted", accepted);
  EXPECT_GT(unsound, 4500);
  for (const char* fault :
       {"bounds", "deadlock", "unbalanced", "race", "race with the caller", "overrun", "wrong result"}) {
    EXPECT_GE(faults[fault], 10) << fault;
  }
  // Nor may the verifier pass this test by refusing everything.
  EXPECT_GT(accepted, faults[""] * 3 / 4);
}

TEST(Oracle, SoundMutantsCanBeStaged) {
  const std::vector<Plan> plans = small_plans();
  int sound = 0;
  for (int seed = 0; seed < 20000; ++seed) {
    Plan original = plans[seed % plans.size()];
    original.modes = values_of<Modes>().at(seed / plans.size() % 3);
    const Plan mutant = Mutator(seed).mutate(original);
    if (mutant == original || !verify(mutant).sound()) continue;
    ASSERT_TRUE(stages_well(mutant)) << "seed " << seed << ", " << original.name;
    if (++sound % 16 == 0) {
      ASSERT_EQ(oracle::find_fault(staged(mutant)), "") << "seed " << seed << ", " << original.name;
    }
  }
  EXPECT_GT(sound, 1000);
}

}  // namespace
}  // namespace peerloom::algorithms
