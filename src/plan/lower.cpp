#include "plan/lower.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/lowering/fuse.hpp"
#include "plan/lowering/packets.hpp"
#include "plan/lowering/schedule.hpp"
#include "plan/lowering/synchronize.hpp"

namespace peerloom::plan {
namespace {

/// One rank's steps of one level, in the order in which they run.
struct Level {
  Step credit_wait{.kind = Step::Kind::wait};
  Step wait{.kind = Step::Kind::wait};
  std::vector<Step*> sends;
  Step signal{.kind = Step::Kind::signal};
  std::vector<Step*> local_work;
  Step credit_signal{.kind = Step::Kind::signal};
};

/// By rank, then by level.
using Levels = std::vector<std::vector<Level>>;

void check_packets_suit(const Program& program, const LoweringOptions& options) {
  const auto refuse = [&](const std::string& cause) {
    throw InvalidArgument(fmt::format("program {} cannot use packets: {}", quote(program.name()), cause));
  };
  if (options.pipelined) refuse("a plan with packets runs one round, so it cannot be pipelined");
  for (const auto& [rank, step] : program.operations()) {
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (chunk.rank == rank || !is_callers(chunk.buffer)) continue;
        refuse(fmt::format("rank {} touches {}; pass the data through scratch", rank, describe(chunk)));
      }
    }
  }
}

/// Returns how many flags a rank needs. They are numbered by level and then by sender, from rank + 1 round.
int place_links(const std::vector<Link>& links, Levels& levels) {
  const int ranks = static_cast<int>(levels.size());
  std::vector<std::vector<Link>> by_receiver(ranks);
  for (const Link& link : links) by_receiver[link.receiver].push_back(link);

  int most = 0;
  for (auto& awaited : by_receiver) {
    std::ranges::sort(awaited, {}, [&](const Link& link) {
      return std::tuple(link.receiver_level, link.distance, position_after(link.receiver, link.sender, ranks),
                        link.sender_level);
    });
    int index = 0;
    for (const Link& link : awaited) {
      Level& from = levels[link.sender][link.sender_level];
      Level& to = levels[link.receiver][link.receiver_level];
      Step& signal = link.distance == 0 ? from.signal : from.credit_signal;
      Step& wait = link.distance == 0 ? to.wait : to.credit_wait;
      signal.distance = wait.distance = link.distance;
      signal.flags.push_back({link.receiver, index});
      wait.flags.push_back({link.sender, index++});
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

std::vector<Step> list_steps(std::vector<Level>& levels, int rank, int ranks, bool pipelined) {
  std::vector<Step> steps;
  for (int index = 0; index < std::ssize(levels); ++index) {
    const auto add = [&](Step& step) {
      if (!moves_data(step) && step.flags.empty()) return;
      sort_by_peer(step.destinations, &Chunk::rank, rank, ranks);
      sort_by_peer(step.flags, &Flag::peer, rank, ranks);
      step.stage = pipelined ? index : 0;
      steps.push_back(std::move(step));
    };
    Level& level = levels[index];
    add(level.credit_wait);
    add(level.wait);
    for (Step* step : level.sends) add(*step);
    add(level.signal);
    for (Step* step : level.local_work) add(*step);
    add(level.credit_signal);
  }
  return steps;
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

}  // namespace

Plan lower(const Program& program, const LoweringOptions& options) {
  const bool packets = options.protocol == Protocol::packets;
  if (packets) check_packets_suit(program, options);

  Dataflow flow = fuse(program);
  drop_dead_writes(flow);
  if (packets) push_packets(flow);
  const Schedule order = schedule(flow);
  if (packets) number_packets(flow, order);
  const Synchronization sync = packets ? Synchronization{} : synchronize(order, options.pipelined);

  Levels levels(flow.ranks, std::vector<Level>(order.levels));
  for (std::size_t i = 0; i < flow.operations.size(); ++i) {
    const Place& place = order.places[i];
    Level& level = levels[place.rank][place.level];
    (place.local ? level.local_work : level.sends).push_back(&flow.operations[i].step);
  }
  Plan plan{.name = program.name(),
            .collective = flow.collective,
            .split = flow.split,
            .scratch_chunks = chunks_written(flow, Buffer::scratch),
            .packet_chunks = chunks_written(flow, Buffer::packets),
            .flags = place_links(sync.links, levels),
            .depth = sync.depth,
            .steps = {}};
  for (int rank = 0; rank < flow.ranks; ++rank) {
    plan.steps.push_back(list_steps(levels[rank], rank, flow.ranks, options.pipelined));
  }
  return plan;
}

}  // namespace peerloom::plan
