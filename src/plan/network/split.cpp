#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "plan/chunks.hpp"
#include "plan/network/deliveries.hpp"
#include "plan/network/passes.hpp"

// The parts of a move follow one another on its worker with no signal between them. So to every other worker
// they are as one step, and may use any chunk that this step has to itself.
namespace peerloom::plan::network {
namespace {

struct ScratchUse {
  explicit ScratchUse(const Plan& plan) : reads(plan.ranks()), sizes(plan.ranks()) {
    verifier::for_each_step(plan, [&](StepId, const Step& step) {
      for (const Chunk& chunk : step.sources) {
        if (chunk.buffer == Buffer::scratch) ++reads[chunk];
      }
      for (const auto* chunks : {&step.sources, &step.destinations}) {
        for (const Chunk& chunk : *chunks) {
          if (chunk.buffer == Buffer::scratch)
            sizes[chunk.rank] = std::max(sizes[chunk.rank], chunk.index + 1);
        }
      }
    });
  }

  ChunkMap<int> reads;
  /// By rank.
  std::vector<int> sizes;
};

class Splitter {
 public:
  Splitter(const Plan& plan, int rank, ScratchUse& scratch) : plan_(plan), rank_(rank), scratch_(scratch) {}

  std::vector<Step> run(std::vector<Step> original) {
    for (Step& step : original) {
      if (step.kind == Step::Kind::signal) pool_of(step).held = 0;
      if (needs_splitting(step)) {
        split(std::move(step));
      } else {
        steps_.push_back(std::move(step));
      }
    }
    return std::move(steps_);
  }

 private:
  /// The new scratch of one worker in one stage.
  struct Pool {
    std::vector<Chunk> chunks;
    /// The first ones are kept until the next signal, so that their puts can move down to it.
    std::size_t held = 0;
  };

  bool is_far(const Chunk& chunk) const { return are_apart(plan_, rank_, chunk.rank); }
  Pool& pool_of(const Step& step) { return pools_[{step.worker, step.stage}]; }

  bool needs_splitting(const Step& step) const {
    const auto far = [this](const Chunk& chunk) { return is_far(chunk); };
    if (std::ranges::none_of(step.sources, far) && std::ranges::none_of(step.destinations, far)) return false;
    if (step.kind == Step::Kind::reduce || step.destinations.size() > 1) return true;
    const Chunk from = step.sources.front();
    const Chunk to = step.destinations.front();
    return (far(from) && far(to)) || from.buffer == Buffer::packets || to.buffer == Buffer::packets;
  }

  /// The `n`th chunk that is not held.
  Chunk spare(const Step& step, std::size_t n) {
    Pool& pool = pool_of(step);
    while (pool.chunks.size() <= pool.held + n) {
      pool.chunks.push_back({rank_, Buffer::scratch, scratch_.sizes[rank_]++});
    }
    return pool.chunks[pool.held + n];
  }

  /// The chunk on this host that holds the step's value on its way to the destinations.
  Chunk relay_for(const Step& step, bool has_puts) {
    const Chunk first = step.sources.front();
    const bool at_hand = step.kind == Step::Kind::copy && !is_far(first) && first.buffer != Buffer::packets;
    if (at_hand && first.rank == rank_) return first;
    for (const Chunk& chunk : step.destinations) {
      if (chunk.rank == rank_ && chunk.buffer != Buffer::packets) return chunk;
    }
    if (at_hand) return first;
    // A term that nothing else reads is used up, and still in cache.
    for (const Chunk& chunk : step.sources) {
      if (chunk.rank == rank_ && chunk.buffer == Buffer::scratch && scratch_.reads[chunk] == 1) return chunk;
    }
    const Chunk chunk = spare(step, 0);
    if (has_puts) ++pool_of(step).held;
    return chunk;
  }

  void add_copy(const Step& whole, const Chunk& from, const Chunk& to) {
    steps_.push_back({.worker = whole.worker,
                      .stage = whole.stage,
                      .sources = {from},
                      .destinations = {to},
                      .extent = whole.extent});
  }

  void fetch_terms(Step& step) {
    std::size_t fetched = 0;
    for (Chunk& term : step.sources) {
      if (!is_far(term)) continue;
      const Chunk near = spare(step, fetched++);
      add_copy(step, std::exchange(term, near), near);
    }
  }

  void split(Step step) {
    const auto far =
        std::ranges::stable_partition(step.destinations, [&](const Chunk& to) { return !is_far(to); });
    const std::vector<Chunk> put_to(far.begin(), far.end());
    step.destinations.erase(far.begin(), far.end());

    if (step.kind == Step::Kind::reduce) {
      fetch_terms(step);
      if (put_to.empty()) return steps_.push_back(std::move(step));
    }
    const Chunk relay = relay_for(step, !put_to.empty());
    if (is_far(step.sources.front())) {
      add_copy(step, std::exchange(step.sources.front(), relay), relay);
      std::erase(step.destinations, relay);
    } else if ((step.kind == Step::Kind::reduce || relay != step.sources.front()) &&
               std::ranges::count(step.destinations, relay) == 0) {
      step.destinations.push_back(relay);
    }
    if (!step.destinations.empty()) steps_.push_back(step);
    for (const Chunk& to : put_to) add_copy(step, relay, to);
  }

  const Plan& plan_;
  int rank_;
  ScratchUse& scratch_;
  /// By worker and stage.
  std::map<std::pair<int, int>, Pool> pools_;
  std::vector<Step> steps_;
};

}  // namespace

void split_far_moves(Plan& plan) {
  ScratchUse scratch(plan);
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    plan.steps[rank] = Splitter(plan, rank, scratch).run(std::move(plan.steps[rank]));
  }
  plan.scratch_chunks = std::max(plan.scratch_chunks, std::ranges::max(scratch.sizes));
}

}  // namespace peerloom::plan::network
