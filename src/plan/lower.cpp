#include "plan/lower.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/limits.hpp"
#include "plan/lowering/fuse.hpp"
#include "plan/lowering/packets.hpp"
#include "plan/lowering/reuse.hpp"
#include "plan/lowering/schedule.hpp"
#include "plan/lowering/synchronize.hpp"
#include "plan/lowering/workers.hpp"

namespace peerloom::plan {
namespace {

/// One lane's steps of one level, in the order in which they run.
struct Level {
  Step credit_wait{.kind = Step::Kind::wait};
  Step wait{.kind = Step::Kind::wait};
  std::vector<Step*> sends;
  Step signal{.kind = Step::Kind::signal};
  std::vector<Step*> local_work;
  Step credit_signal{.kind = Step::Kind::signal};
};

/// By lane, then by level.
using Levels = std::vector<std::vector<Level>>;

[[noreturn]] void refuse(const Plan& shape, const std::string& cause) {
  throw InvalidArgument(fmt::format("program {} {}", quote(shape.name), cause));
}

void check_numbers(const Plan& shape, std::span<const Operation> operations, const LoweringOptions& options) {
  const int most_workers = limits::workers / shape.ranks();
  if (options.workers < 1 || options.workers > most_workers) {
    refuse(shape, fmt::format("takes 1 to {} workers, not {}", most_workers, options.workers));
  }
  if (options.depth < 0 || options.depth > limits::rounds) {
    refuse(shape, fmt::format("takes a depth of 0 to {}, not {}", limits::rounds, options.depth));
  }
  if (options.protocol != Protocol::signals && options.protocol != Protocol::packets) {
    refuse(shape, "takes signals or packets as its protocol");
  }
  if (options.threads < 0 || options.threads > limits::threads) {
    refuse(shape, fmt::format("takes 0 to {} threads, not {}", limits::threads, options.threads));
  }
  if (options.replicas < 0 || options.replicas > limits::replicas) {
    refuse(shape, fmt::format("takes 0 to {} replicas, not {}", limits::replicas, options.replicas));
  }
  if (options.piece_bytes < 0 || options.piece_bytes > limits::piece_bytes) {
    refuse(shape,
           fmt::format("takes a piece of 0 to {} bytes, not {}", limits::piece_bytes, options.piece_bytes));
  }
  for (const Operation& operation : operations) {
    if (const int pin = operation.pin.value_or(0); pin < 0 || pin >= options.workers) {
      refuse(shape, fmt::format("pins the write to {} to worker {}, but is lowered for workers 0 to {}",
                                describe(operation.step.destinations.front()), pin, options.workers - 1));
    }
  }
}

void check_packets_suit(const Plan& shape, std::span<const Operation> operations,
                        const LoweringOptions& options) {
  if (options.pipelined || options.depth > 1) {
    refuse(shape, "cannot use packets: a plan with packets runs one round, so it has no pipeline or depth");
  }
  for (const auto& [rank, step, pin] : operations) {
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (chunk.rank == rank || !is_callers(chunk.buffer)) continue;
        refuse(shape, fmt::format("cannot use packets: rank {} touches {}; pass the data through scratch",
                                  rank, describe(chunk)));
      }
    }
  }
}

int chunks_written(const Dataflow& flow, Buffer buffer) {
  int count = 0;
  for (const Operation& operation : flow.operations) {
    for (const Chunk& chunk : operation.step.destinations) {
      if (chunk.buffer == buffer) count = std::max(count, chunk.index + 1);
    }
  }
  return count;
}

/// Packets order ranks, and nothing but their own data. So a rank's workers still need flags.
void leave_ranks_to_packets(const Dataflow& flow, Schedule& order) {
  std::erase_if(order.crossings, [&](const Dependency& crossing) {
    return crossing.before.lane / flow.workers != crossing.after.lane / flow.workers;
  });
  if (chunks_written(flow, Buffer::packets) > 0) order.reuses.clear();
}

/// Schedules the flow, and gives its scratch and packet chunks their last numbers.
Schedule arrange(const LoweringOptions& options, Dataflow& flow) {
  const bool packets = options.protocol == Protocol::packets;
  if (packets) push_packets(flow);
  Schedule order = schedule(flow);
  if (packets) {
    number_packets(flow, order);
    leave_ranks_to_packets(flow, order);
  }
  const std::int64_t clock_entries = std::int64_t{order.lanes} * order.lanes * order.levels;
  if (clock_entries > limits::clock_entries / 2) {
    refuse(flow.shape,
           fmt::format("is too large to lower: {} levels among {} workers", order.levels, order.lanes));
  }
  if (options.pipelined && order.levels > limits::rounds) {
    refuse(flow.shape,
           fmt::format("has {} levels, but a pipeline has at most {}", order.levels, limits::rounds));
  }
  if (!options.reuse_scratch) return order;
  reuse_scratch(flow, order);
  order = schedule(flow);
  if (packets) leave_ranks_to_packets(flow, order);
  return order;
}

/// Returns how many flags a rank needs. They are numbered by level and then by sender, from rank + 1 round.
int place_links(const Dataflow& flow, const std::vector<Link>& links, Levels& levels) {
  const auto rank_of = [&](int lane) { return lane / flow.workers; };
  std::vector<std::vector<Link>> by_receiver(flow.ranks());
  for (const Link& link : links) by_receiver[rank_of(link.receiver)].push_back(link);

  int most = 0;
  for (auto& awaited : by_receiver) {
    std::ranges::sort(awaited, {}, [&](const Link& link) {
      return std::tuple(link.receiver_level, link.distance,
                        position_after(rank_of(link.receiver), rank_of(link.sender), flow.ranks()),
                        link.sender_level, link.receiver, link.sender);
    });
    int index = 0;
    for (const Link& link : awaited) {
      Level& from = levels[link.sender][link.sender_level];
      Level& to = levels[link.receiver][link.receiver_level];
      Step& signal = link.distance == 0 ? from.signal : from.credit_signal;
      Step& wait = link.distance == 0 ? to.wait : to.credit_wait;
      signal.distance = wait.distance = link.distance;
      signal.flags.push_back({rank_of(link.receiver), index});
      wait.flags.push_back({rank_of(link.sender), index++});
    }
    most = std::max(most, index);
  }
  return most;
}

/// Peers come first, from rank + 1 round: their data has further to go.
template <class Item>
void sort_by_peer(std::vector<Item>& items, int Item::*peer, int rank, int ranks) {
  const auto position = [&](const Item& item) { return position_after(rank, item.*peer, ranks); };
  if (!std::ranges::is_sorted(items, {}, position)) std::ranges::stable_sort(items, {}, position);
}

/// Level by level, which is an order that one worker can keep: a wait is for a signal of an earlier level.
std::vector<Step> list_steps(const Dataflow& flow, Levels& levels, int rank, bool pipelined) {
  std::vector<Step> steps;
  for (int index = 0; index < std::ssize(levels.front()); ++index) {
    for (int worker = 0; worker < flow.workers; ++worker) {
      const auto add = [&](Step& step) {
        if (!moves_data(step) && step.flags.empty()) return;
        sort_by_peer(step.destinations, &Chunk::rank, rank, flow.ranks());
        sort_by_peer(step.flags, &Flag::peer, rank, flow.ranks());
        step.worker = worker;
        step.stage = pipelined ? index : 0;
        steps.push_back(std::move(step));
      };
      Level& level = levels[flow.lane(rank, worker)][index];
      add(level.credit_wait);
      add(level.wait);
      for (Step* step : level.sends) add(*step);
      add(level.signal);
      for (Step* step : level.local_work) add(*step);
      add(level.credit_signal);
    }
  }
  return steps;
}

}  // namespace

Plan lower(const Plan& shape, std::span<const Operation> operations, const LoweringOptions& options) {
  check_numbers(shape, operations, options);
  if (options.protocol == Protocol::packets) check_packets_suit(shape, operations, options);

  Dataflow flow = fuse(shape, operations);
  drop_dead_writes(flow);
  flow.workers = options.workers;
  assign_workers(flow);
  const Schedule order = arrange(options, flow);
  const Synchronization sync = synchronize(order, options.pipelined, options.depth);
  if (options.depth != 0 && sync.depth > options.depth) {
    refuse(shape, fmt::format("needs a depth of {} in a pipeline, not {}", sync.depth, options.depth));
  }

  Levels levels(order.lanes, std::vector<Level>(order.levels));
  for (std::size_t i = 0; i < flow.operations.size(); ++i) {
    const Place& place = order.places[i];
    Level& level = levels[place.lane][place.level];
    (place.local ? level.local_work : level.sends).push_back(&flow.operations[i].step);
  }
  Plan plan = shape;
  plan.workers = flow.workers;
  plan.scratch_chunks = chunks_written(flow, Buffer::scratch);
  plan.packet_chunks = chunks_written(flow, Buffer::packets);
  plan.flags = place_links(flow, sync.links, levels);
  plan.depth = sync.depth;
  plan.threads = options.threads;
  plan.replicas = options.replicas;
  plan.piece_bytes = options.piece_bytes;
  for (int rank = 0; rank < flow.ranks(); ++rank)
    plan.steps[rank] = list_steps(flow, levels, rank, options.pipelined);
  return plan;
}

Plan lower(const Program& program, const LoweringOptions& options) {
  return lower(program.shape(), program.operations(), options);
}

}  // namespace peerloom::plan
