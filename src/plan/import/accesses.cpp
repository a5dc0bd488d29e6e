#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"
#include "plan/import/passes.hpp"
#include "plan/import/precedence.hpp"

namespace peerloom::plan::mscclpp {
namespace {

/// With two copies of the scratch, a round need not wait for the one just before it.
constexpr int depth_with_credits = 2;

struct Access {
  int event = 0;
  Chunk chunk{};
  bool writes = false;
};

struct History {
  std::optional<int> first_write;
  std::optional<Access> write;
  /// Since that write.
  std::vector<Access> reads;
};

class AccessCheck {
 public:
  explicit AccessCheck(Graph& graph)
      : graph_(graph),
        follows_(graph, Strength::packet),
        flagged_(graph, Strength::relaxed),
        visible_(graph, Strength::full),
        histories_(graph.plan.ranks()),
        blocks_of_(graph.plan.ranks()) {
    for (const Block& block : graph.blocks) blocks_of_[block.rank].push_back(block);
  }

  void check() {
    for (const int id : graph_.order) {
      const Move& move = graph_.events[id].move;
      for (int i = 0; i < move.size; ++i) {
        for (const Chunk& first : move.sources) touch({id, shifted(first, i), false});
        for (const Chunk& first : move.destinations) touch({id, shifted(first, i), true});
      }
    }
    // A plan with packets runs one round a call.
    if (!has_packets_)
      std::ranges::for_each(kept_in_scratch_, [&](const Chunk& chunk) { guard_reuse(chunk); });
  }

 private:
  /// The translation writes scratch in place of such a chunk, so the verifier cannot see its races.
  bool is_diverted(const Chunk& chunk) const { return graph_.as_output(chunk).buffer == Buffer::input; }

  void touch(const Access& access) {
    if (access.chunk.buffer == Buffer::packets) {
      has_packets_ = true;
      return;
    }
    if (is_callers(access.chunk.buffer) && access.chunk.rank != graph_.rank_of(access.event))
      check_visit(access);
    History& history = histories_[storage_of(graph_.plan, access.chunk)];
    if (history.write) check_order(*history.write, access);
    if (!access.writes) return history.reads.push_back(access);
    for (const Access& read : history.reads) check_order(read, access);
    history.reads.clear();
    history.write = access;
    if (history.first_write) return;
    history.first_write = access.event;
    if (access.chunk.buffer == Buffer::scratch || is_diverted(access.chunk))
      kept_in_scratch_.push_back(access.chunk);
  }

  void check_order(const Access& earlier, const Access& later) {
    if (visible_(earlier.event, later.event)) return;
    const bool follows = follows_(earlier.event, later.event);
    if (follows && !earlier.writes) return require_flag(earlier.event, later.event);
    if (!follows && !is_diverted(earlier.chunk)) return;
    const std::string cause =
        follows ? weakness(flagged_(earlier.event, later.event)) : "no signal orders the two";
    graph_.report(Finding::Kind::race, fmt::format("{} and {}, and {}", name(earlier), name(later), cause),
                  {earlier.event, later.event});
  }

  /// MSCCL++ has no barrier at either end of a call.
  void check_visit(const Access& access) {
    const int rank = access.chunk.rank;
    const std::vector<Block>& blocks = blocks_of_[rank];
    const auto report = [&](const std::string& cause) {
      graph_.report(Finding::Kind::race, fmt::format("{}, but rank {} {}", name(access), rank, cause),
                    {access.event});
    };
    const auto ending_after = [&](const Precedence& precedes) {
      return std::ranges::find_if(blocks,
                                  [&](const Block& block) { return precedes(access.event, block.end); });
    };
    if (std::ranges::none_of(blocks,
                             [&](const Block& block) { return follows_(block.start, access.event); })) {
      report("may not have entered the call by then");
    }
    if (ending_after(visible_) != blocks.end()) return;
    const auto later = ending_after(follows_);
    if (later == blocks.end()) {
      if (is_diverted(access.chunk)) report("may have returned to its caller by then");
    } else if (access.writes) {
      report("may return to its caller without it: " + weakness(ending_after(flagged_) != blocks.end()));
    } else {
      require_flag(access.event, later->end);
    }
  }

  static std::string weakness(bool flagged) {
    return fmt::format("only {} comes between, which does not make the write visible",
                       flagged ? "a relaxed signal" : "a packet");
  }

  void require_flag(int from, int to) {
    if (!flagged_(from, to) && added_.emplace(from, to).second) graph_.links.push_back({from, to});
  }

  /// MSCCL++ has room for the whole message. Here rounds take turns in the scratch, so a chunk's last
  /// users must be done before a later round writes it.
  void guard_reuse(const Chunk& chunk) {
    const History& history = histories_[chunk];
    const int writer = *history.first_write;
    const auto guard = [&](const Access& last) {
      if (!guarded_.emplace(last.event, writer).second) return;
      const auto relays = [&](const Block& block) {
        return flagged_(last.event, block.end) && flagged_(block.start, writer);
      };
      if (std::ranges::any_of(graph_.blocks, relays)) return;
      const int from = graph_.blocks[graph_.events[last.event].block].end;
      const int to = graph_.blocks[graph_.events[writer].block].start;
      if (added_.emplace(from, to).second) graph_.links.push_back({from, to, depth_with_credits});
      graph_.plan.depth = depth_with_credits;
    };
    if (history.reads.empty()) guard(*history.write);
    std::ranges::for_each(history.reads, guard);
  }

  std::string name(const Access& access) const {
    return fmt::format("{} {} {}", graph_.name(access.event), access.writes ? "writes" : "reads",
                       describe(access.chunk));
  }

  Graph& graph_;
  Precedence follows_;
  Precedence flagged_;
  Precedence visible_;
  ChunkMap<History> histories_;
  /// By rank.
  std::vector<std::vector<Block>> blocks_of_;
  std::vector<Chunk> kept_in_scratch_;
  std::set<std::pair<int, int>> added_;
  std::set<std::pair<int, int>> guarded_;
  bool has_packets_ = false;
};

}  // namespace

void check_accesses(Graph& graph) { AccessCheck(graph).check(); }

}  // namespace peerloom::plan::mscclpp
