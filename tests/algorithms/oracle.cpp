#include "algorithms/oracle.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

namespace peerloom::oracle {
namespace {

using plan::Buffer;
using plan::Chunk;
using plan::Plan;
using plan::Step;

struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

void require(bool condition, const char* fault) {
  if (!condition) throw Fault(fault);
}

/// Rank, buffer, index, and the round's own piece or copy of it.
using Address = std::array<int, 4>;

struct Value {
  /// The addresses of the inputs that went into it. None in memory that nothing has written.
  std::multiset<Address> inputs{};
  int divisions = 0;
  bool spoilt = true;
};

struct Action {
  const Step* step;
  int rank;
  int round;
  std::vector<Address> reads{};
  std::vector<Address> writes{};
};

bool overlap(const std::vector<Address>& a, const std::vector<Address>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool is_in(const Address& address, Buffer buffer) { return address[1] == static_cast<int>(buffer); }

/// One call.
class Machine {
 public:
  Machine(const Plan& plan, int rounds, bool in_place, int workers)
      : plan_(plan),
        rounds_(rounds),
        in_place_(in_place),
        gathers_(is({Collective::all_gather, Collective::gather, Collective::all_to_all})),
        scatters_(is({Collective::reduce_scatter, Collective::scatter, Collective::all_to_all})),
        sums_(is({Collective::all_reduce, Collective::reduce_scatter, Collective::reduce})),
        from_root_(is({Collective::broadcast, Collective::scatter})),
        to_root_(is({Collective::reduce, Collective::gather})),
        threads_(plan.steps.size() * workers),
        next_(threads_.size()) {
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      unroll(rank, workers);
      if (!has(rank, Buffer::input)) continue;
      for (int round = 0; round < rounds; ++round) {
        for (int index = 0; index < size(Buffer::input); ++index) {
          const Address at = address({rank, Buffer::input, index}, round);
          memory_[at] = {.inputs = {at}, .spoilt = false};
        }
      }
    }
  }

  /// Two orders that reach the same positions leave different memory only by way of a race, which ends the
  /// search. So positions alone tell states apart.
  void explore() {
    if (!seen_.insert(next_).second) return;
    std::vector<std::size_t> ready;
    for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
      if (!ended(thread) && can_run(action(thread))) ready.push_back(thread);
    }
    if (ready.empty()) return check_end();
    for (const std::size_t thread : ready) {
      check_owners_stay(action(thread));
      for (const std::size_t other : ready) {
        if (other != thread) check_apart(action(thread), action(other));
      }
    }
    for (const std::size_t thread : ready) try_step(thread);
  }

 private:
  bool is(std::initializer_list<Collective> collectives) const {
    return std::ranges::find(collectives, plan_.collective) != collectives.end();
  }

  bool has(int rank, Buffer buffer) const {
    return rank == plan_.root ||
           !(buffer == Buffer::input ? from_root_ : buffer == Buffer::output && to_root_);
  }

  int size(Buffer buffer) const {
    if (buffer == Buffer::scratch) return plan_.scratch_chunks;
    if (buffer == Buffer::packets) return plan_.packet_chunks;
    return plan_.split * ((buffer == Buffer::input ? scatters_ : gathers_) ? plan_.ranks() : 1);
  }

  Address address(Chunk chunk, int round) const {
    require(chunk.rank >= 0 && chunk.rank < plan_.ranks(), "bounds");
    require(chunk.index >= 0 && chunk.index < size(chunk.buffer) && has(chunk.rank, chunk.buffer), "bounds");
    if (chunk.buffer == Buffer::scratch) round %= plan_.depth;
    if (in_place_ && chunk.buffer == Buffer::output && has(chunk.rank, Buffer::input)) {
      const int own_block = chunk.rank * plan_.split;
      const int index = chunk.index + (scatters_ ? own_block : 0) - (gathers_ ? own_block : 0);
      if (index >= 0 && index < size(Buffer::input)) chunk = {chunk.rank, Buffer::input, index};
    }
    return {chunk.rank, static_cast<int>(chunk.buffer), chunk.index, round};
  }

  Action action_of(const Step& step, int rank, int round) const {
    Action result{&step, rank, round};
    for (const Chunk& chunk : step.sources) result.reads.push_back(address(chunk, round));
    for (const Chunk& chunk : step.destinations) {
      require(chunk.buffer != Buffer::input, "writes an input");
      const Address to = address(chunk, round);
      if (step.kind == Step::Kind::reduce || result.reads != std::vector{to}) result.writes.push_back(to);
    }
    return result;
  }

  void unroll(int rank, int workers) {
    int lag = 0;
    for (const Step& step : plan_.steps[rank]) lag = std::max(lag, step.stage);
    for (int iteration = 0; iteration < rounds_ + lag; ++iteration) {
      for (const Step& step : plan_.steps[rank]) {
        const int round = iteration - step.stage;
        const int first = step.kind == Step::Kind::wait ? step.distance : 0;
        const int end = rounds_ - (step.kind == Step::Kind::signal ? step.distance : 0);
        if (round < first || round >= end) continue;
        threads_[rank * workers + step.worker % workers].push_back(action_of(step, rank, round));
      }
    }
  }

  bool ended(std::size_t thread) const { return next_[thread] == threads_[thread].size(); }
  const Action& action(std::size_t thread) const { return threads_[thread][next_[thread]]; }

  bool can_run(const Action& action) {
    const auto is_set = [&](const plan::Flag& flag) {
      return signals_[{action.rank, flag.index}] > action.round - action.step->distance;
    };
    if (action.step->kind == Step::Kind::wait) return std::ranges::all_of(action.step->flags, is_set);
    return std::ranges::all_of(action.reads, [&](const Address& at) {
      return !is_in(at, Buffer::packets) || arrived_.contains(at);
    });
  }

  static void check_apart(const Action& a, const Action& b) {
    require(!overlap(a.writes, b.reads) && !overlap(a.writes, b.writes), "race");
  }

  void check_owners_stay(const Action& action) const {
    const std::size_t workers = threads_.size() / plan_.steps.size();
    for (const auto* addresses : {&action.reads, &action.writes}) {
      for (const Address& at : *addresses) {
        bool stays = is_in(at, Buffer::scratch) || is_in(at, Buffer::packets);
        for (std::size_t worker = 0; worker < workers; ++worker) stays |= !ended(at[0] * workers + worker);
        require(stays, "race with the caller");
      }
    }
  }

  Value compute(const Action& action) {
    const int part = action.step->extent.index % plan_.split;
    Value sum{.divisions = action.step->completes ? 1 : 0, .spoilt = false};
    for (const Address& at : action.reads) {
      const Value& term = memory_[at];
      sum.inputs.insert(term.inputs.begin(), term.inputs.end());
      sum.divisions += term.divisions;
      sum.spoilt |= term.spoilt || (term.divisions > 0 && action.reads.size() > 1);
    }
    for (const Address& input : sum.inputs) sum.spoilt |= input[2] % plan_.split != part;
    for (const Address& at : action.writes) {
      require(is_in(at, Buffer::scratch) || is_in(at, Buffer::packets) || at[2] % plan_.split == part,
              "overrun");
    }
    return sum;
  }

  void count_flags(const Action& action, int change) {
    for (const plan::Flag& flag : action.step->flags) {
      const bool waits = action.step->kind == Step::Kind::wait;
      (waits ? waits_[{action.rank, flag.index}] : signals_[{flag.peer, flag.index}]) += change;
    }
  }

  /// Takes the step, explores all that can follow, and takes it back.
  void try_step(std::size_t thread) {
    const Action& step = action(thread);
    const Value value = compute(step);
    std::vector<Value> before;
    for (const Address& at : step.writes) {
      require(!is_in(at, Buffer::packets) || arrived_.insert(at).second, "race");
      before.push_back(std::exchange(memory_[at], value));
    }
    count_flags(step, 1);
    ++next_[thread];
    explore();
    --next_[thread];
    count_flags(step, -1);
    for (std::size_t i = before.size(); i-- > 0;) {
      memory_[step.writes[i]] = before[i];
      arrived_.erase(step.writes[i]);
    }
  }

  void check_end() {
    for (std::size_t thread = 0; thread < threads_.size(); ++thread) require(ended(thread), "deadlock");
    for (const auto& [flag, count] : signals_) require(waits_[flag] == count, "unbalanced");
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      if (!has(rank, Buffer::output)) continue;
      for (int round = 0; round < rounds_; ++round) {
        for (int index = 0; index < size(Buffer::output); ++index) check_output(rank, index, round);
      }
    }
  }

  void check_output(int rank, int index, int round) {
    std::multiset<Address> wanted;
    for (int from = 0; from < plan_.ranks(); ++from) {
      if (!has(from, Buffer::input) || (gathers_ && from != index / plan_.split)) continue;
      wanted.insert(
          address({from, Buffer::input, index % plan_.split + (scatters_ ? rank * plan_.split : 0)}, round));
    }
    const Value& found = memory_[address({rank, Buffer::output, index}, round)];
    require(!found.spoilt && found.inputs == wanted && found.divisions == (sums_ ? 1 : 0), "wrong result");
  }

  const Plan& plan_;
  int rounds_;
  bool in_place_;
  bool gathers_;
  bool scatters_;
  bool sums_;
  bool from_root_;
  bool to_root_;
  std::vector<std::vector<Action>> threads_;
  std::vector<std::size_t> next_;
  std::map<Address, Value> memory_;
  std::set<Address> arrived_;
  /// By waiting rank and flag.
  std::map<std::pair<int, int>, int> signals_;
  std::map<std::pair<int, int>, int> waits_;
  std::set<std::vector<std::size_t>> seen_;
};

}  // namespace

std::string find_fault(const Plan& plan) {
  try {
    for (int rounds = 1; rounds <= (plan.packet_chunks > 0 ? 1 : plan.depth + 2); ++rounds) {
      for (const bool in_place : {false, true}) {
        if (plan.modes == (in_place ? Modes::out_of_place : Modes::in_place)) continue;
        for (const int workers : std::set{1, plan.workers})
          Machine(plan, rounds, in_place, workers).explore();
      }
    }
  } catch (const Fault& fault) {
    return fault.what();
  }
  return {};
}

}  // namespace peerloom::oracle
