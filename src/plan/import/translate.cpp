#include <algorithm>
#include <optional>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"
#include "plan/import/passes.hpp"

namespace peerloom::plan::mscclpp {
namespace {

/// What a chunk holds at some point of the order.
struct Content {
  /// The part of a block that it came from, and so is as long as.
  int part = 0;
  /// How many inputs went into it, up to the number of ranks.
  int terms = 0;
  bool completed = false;
};

class Translation {
 public:
  explicit Translation(const Graph& graph)
      : graph_(graph),
        plan_(graph.plan),
        contents_(plan_.ranks()),
        stand_ins_(plan_.ranks()),
        scratch_in_use_(plan_.ranks()),
        signals_(graph.events.size()),
        waits_(graph.events.size()),
        places_(graph.events.size()) {
    count_scratch();
    number_flags();
  }

  LoadedPlan run() {
    for (const int id : graph_.order) translate(id);
    plan_.scratch_chunks = std::ranges::max(scratch_in_use_);
    LoadedPlan loaded{std::move(plan_)};
    for (const Fault& fault : graph_.faults) {
      Finding& finding = loaded.findings.emplace_back(Finding{fault.kind, fault.message});
      for (const int id : fault.events) {
        if (places_[id]) finding.places.push_back(*places_[id]);
      }
    }
    return loaded;
  }

 private:
  struct End {
    Flag flag;
    int distance = 0;
  };

  void count_scratch() {
    for (const Event& event : graph_.events) {
      for (const auto* chunks : {&event.move.sources, &event.move.destinations}) {
        for (const Chunk& first : *chunks) {
          if (is_callers(first.buffer)) continue;
          int& count = first.buffer == Buffer::packets ? plan_.packet_chunks : scratch_in_use_[first.rank];
          count = std::max(count, first.index + event.move.size);
        }
      }
    }
  }

  void number_flags() {
    std::vector<int> used(plan_.ranks());
    for (const Link& link : graph_.links) {
      const int waiter = graph_.rank_of(link.to);
      const int sender =
          link.from < 0 ? graph_.counters[graph_.events[link.to].counter].sender : graph_.rank_of(link.from);
      const int index = used[waiter]++;
      waits_[link.to].push_back({{sender, index}, link.distance});
      if (link.from >= 0) signals_[link.from].push_back({{waiter, index}, link.distance});
    }
    plan_.flags = std::ranges::max(used);
  }

  void translate(int id) {
    const Event& event = graph_.events[id];
    const Block& block = graph_.blocks[event.block];
    std::vector<Step>& steps = plan_.steps[block.rank];
    const auto mark = [&] {
      places_[id] = Location{block.rank, block.worker, static_cast<int>(steps.size()) - 1};
    };
    for (const End& end : waits_[id]) add_flag(block, Step::Kind::wait, end);
    if (!waits_[id].empty()) mark();
    for (int i = 0; i < event.move.size; ++i) {
      steps.push_back(step_of(event.move, i, block));
      if (i == 0) mark();
    }
    for (const End& end : signals_[id]) add_flag(block, Step::Kind::signal, end);
    if (!signals_[id].empty() && !places_[id]) mark();
  }

  void add_flag(const Block& block, Step::Kind kind, const End& end) {
    std::vector<Step>& steps = plan_.steps[block.rank];
    const bool joins = !steps.empty() && steps.back().kind == kind && steps.back().worker == block.worker &&
                       steps.back().distance == end.distance;
    if (!joins) steps.push_back({.kind = kind, .worker = block.worker, .distance = end.distance});
    steps.back().flags.push_back(end.flag);
  }

  Content content_of(const Chunk& chunk) {
    const Chunk memory = storage_of(graph_.plan, chunk);
    if (const std::optional<Content>& content = contents_[memory]) return *content;
    return is_callers(memory.buffer) ? Content{memory.index % plan_.split, 1} : Content{};
  }

  /// A plan writes no input. So a write goes to the output that lies there, or else to scratch that stands
  /// in for the input from then on.
  Chunk written_as(const Chunk& chunk) {
    const Chunk output = graph_.as_output(chunk);
    if (output.buffer != Buffer::input) return output;
    std::optional<Chunk>& stand_in = stand_ins_[chunk];
    if (!stand_in) stand_in = Chunk{chunk.rank, Buffer::scratch, scratch_in_use_[chunk.rank]++};
    return *stand_in;
  }

  Step step_of(const Move& move, int offset, const Block& block) {
    Step step{.kind = move.reduces ? Step::Kind::reduce : Step::Kind::copy, .worker = block.worker};
    Content sum{.part = content_of(shifted(move.sources.front(), offset)).part};
    for (const Chunk& first : move.sources) {
      const Chunk chunk = shifted(first, offset);
      const Content term = content_of(chunk);
      sum.terms = std::min(sum.terms + term.terms, plan_.ranks());
      sum.completed = sum.completed || term.completed;
      step.sources.push_back(contents_[storage_of(graph_.plan, chunk)] ? written_as(chunk) : chunk);
    }
    step.extent = {block.rank, Buffer::input, sum.part};
    step.completes = move.reduces && !plan_.custom && !sum.completed && sum.terms == plan_.ranks();
    sum.completed = sum.completed || step.completes;
    for (const Chunk& first : move.destinations) {
      contents_[storage_of(graph_.plan, shifted(first, offset))] = sum;
      step.destinations.push_back(written_as(shifted(first, offset)));
    }
    return step;
  }

  const Graph& graph_;
  Plan plan_;
  ChunkMap<std::optional<Content>> contents_;
  ChunkMap<std::optional<Chunk>> stand_ins_;
  /// By rank.
  std::vector<int> scratch_in_use_;
  // By event.
  std::vector<std::vector<End>> signals_;
  std::vector<std::vector<End>> waits_;
  std::vector<std::optional<Location>> places_;
};

}  // namespace

LoadedPlan translate(const Graph& graph) { return Translation(graph).run(); }

}  // namespace peerloom::plan::mscclpp
