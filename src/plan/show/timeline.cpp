#include "plan/show/timeline.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>

namespace peerloom::plan {
namespace {

using Cell = Timeline::Cell;
using Kind = Timeline::Arrow::Kind;
/// A rank and a step.
using StepId = std::pair<int, int>;

/// It keys maps by the plan's numbers and never indexes with them, since they may be anything.
class Layout {
 public:
  explicit Layout(const Plan& plan) : plan_(plan) {
    std::set<std::pair<int, int>> lanes;
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      if (plan.steps[rank].empty()) lanes.emplace(rank, 0);
      for (int index = 0; index < std::ssize(plan.steps[rank]); ++index) {
        lanes.emplace(rank, plan.steps[rank][index].worker);
        note_sender({rank, index});
      }
    }
    timeline_.lanes.assign(lanes.begin(), lanes.end());
    timeline_.cells.resize(plan.ranks());
    free_columns_.resize(lanes.size());
  }

  Timeline run() {
    for (int unfinished = 0; unfinished < plan_.ranks();) {
      if (finished(unfinished)) {
        ++unfinished;
        continue;
      }
      bool moved = false;
      for (int rank = unfinished; rank < plan_.ranks(); ++rank) {
        for (; ready(rank); moved = true) place(rank);
      }
      // A deadlock is drawn all the same: one of its arrows then points back in time.
      if (!moved) place(unfinished);
    }
    connect_flags();
    connect_transfers();
    return std::move(timeline_);
  }

 private:
  const Step& step(StepId id) const { return plan_.steps[id.first][id.second]; }
  Cell cell(StepId id) const { return timeline_.cells[id.first][id.second]; }
  StepId next(int rank) const { return {rank, static_cast<int>(timeline_.cells[rank].size())}; }
  bool finished(int rank) const { return timeline_.cells[rank].size() == plan_.steps[rank].size(); }
  bool exists(const Chunk& chunk) const { return chunk.rank >= 0 && chunk.rank < plan_.ranks(); }

  bool placed(StepId id) const { return id < next(id.first); }
  bool ready(int rank) const {
    return !finished(rank) && std::ranges::all_of(awaited(next(rank)), [&](StepId id) { return placed(id); });
  }

  int lane(int rank, int worker) const {
    const auto& lanes = timeline_.lanes;
    return static_cast<int>(std::ranges::lower_bound(lanes, std::pair(rank, worker)) - lanes.begin());
  }

  Cell memory_cell(int rank, int column) const {
    return {lane(rank, std::numeric_limits<int>::min()), column, false};
  }

  void note_sender(StepId id) {
    const Step& sender = step(id);
    for (const Chunk& chunk : sender.destinations) {
      if (chunk.buffer == Buffer::packets) packers_[chunk] = id;
    }
    if (sender.kind != Step::Kind::signal || sender.distance != 0) return;
    for (const Flag& flag : sender.flags) signallers_[flag] = id;
  }

  std::vector<StepId> awaited(StepId id) const {
    std::vector<StepId> senders;
    for (const Chunk& chunk : step(id).sources) {
      if (const auto found = packers_.find(chunk); found != packers_.end()) senders.push_back(found->second);
    }
    if (step(id).kind != Step::Kind::wait) return senders;
    for (const Flag& flag : step(id).flags) {
      const auto found = signallers_.find({id.first, flag.index});
      if (found != signallers_.end()) senders.push_back(found->second);
    }
    return senders;
  }

  void place(int rank) {
    const StepId id = next(rank);
    Cell at{lane(rank, step(id).worker)};
    at.column = free_columns_[at.lane];
    for (const StepId& sender : awaited(id)) {
      if (placed(sender)) at.column = std::max(at.column, cell(sender).column + 1);
    }
    free_columns_[at.lane] = at.column + 1;
    timeline_.columns = std::max(timeline_.columns, at.column + 1);
    timeline_.cells[rank].push_back(at);
    order_.push_back(id);
  }

  void connect_flags() {
    for (const StepId& id : order_) {
      if (step(id).kind != Step::Kind::wait) continue;
      for (const StepId& sender : awaited(id))
        timeline_.arrows.push_back({Kind::flag, cell(sender), cell(id)});
    }
  }

  struct Write {
    Cell by;
    /// The arrow of a push that nothing has read yet.
    std::optional<std::size_t> unread{};
  };

  void connect_read(StepId id, const Chunk& chunk) {
    const Cell reader = cell(id);
    const auto write = writes_.find(chunk);
    const bool follows = write != writes_.end() && write->second.by.column < reader.column;
    if (chunk.rank != id.first) {
      const bool made_there = follows && timeline_.lanes[write->second.by.lane].first == chunk.rank;
      const Cell from = made_there ? write->second.by : memory_cell(chunk.rank, reader.column - 1);
      timeline_.arrows.push_back({Kind::data, from, reader});
    } else if (follows && write->second.unread) {
      timeline_.arrows[*std::exchange(write->second.unread, std::nullopt)].to = reader;
    }
  }

  void connect_transfers() {
    std::ranges::stable_sort(order_, {}, [&](StepId id) { return cell(id).column; });
    for (const StepId& id : order_) {
      for (const Chunk& chunk : step(id).sources) {
        if (exists(chunk)) connect_read(id, chunk);
      }
      for (const Chunk& chunk : step(id).destinations) {
        Write& write = writes_[chunk] = {cell(id)};
        if (!exists(chunk) || chunk.rank == id.first) continue;
        write.unread = timeline_.arrows.size();
        timeline_.arrows.push_back({chunk.buffer == Buffer::packets ? Kind::packets : Kind::data, write.by,
                                    memory_cell(chunk.rank, write.by.column + 1)});
      }
    }
  }

  const Plan& plan_;
  Timeline timeline_;
  /// By lane.
  std::vector<int> free_columns_;
  std::vector<StepId> order_;
  /// By the waiting rank and the flag's number.
  std::map<Flag, StepId> signallers_;
  std::map<Chunk, StepId> packers_;
  std::map<Chunk, Write> writes_;
};

}  // namespace

Timeline lay_out(const Plan& plan) { return Layout(plan).run(); }

}  // namespace peerloom::plan
