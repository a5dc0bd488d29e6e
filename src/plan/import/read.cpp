#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "plan/import/moves.hpp"
#include "plan/import/passes.hpp"
#include "plan/limits.hpp"

namespace peerloom::plan::mscclpp {
namespace {

using json::Value;
using Kind = Event::Kind;

bool is_pipeline(const Value& op) { return op["name"].string() == "pipeline"; }

/// By barrier: the workers that name it.
using Barriers = std::map<int, std::vector<int>>;

Barriers find_barriers(const std::vector<Value>& blocks) {
  Barriers barriers;
  for (int worker = 0; worker < std::ssize(blocks); ++worker) {
    const auto note = [&](const Value& op) {
      if (op["name"].string() != "barrier") return;
      std::vector<int>& members = barriers[op["barrier_id"].integer(0)];
      if (members.empty() || members.back() != worker) members.push_back(worker);
    };
    for (const Value& op : blocks[worker]["ops"].list()) {
      note(op);
      if (is_pipeline(op)) std::ranges::for_each(op["ops"].list(), note);
    }
  }
  return barriers;
}

void require_id(const Value& entry, int position) {
  if (entry["id"].integer() != position)
    entry["id"].refuse(fmt::format("must be its position, {}", position));
}

/// What the readers of all blocks add to.
struct Tally {
  std::map<std::string, int> counter_numbers;
  std::int64_t operands = 0;
};

class BlockReader {
 public:
  BlockReader(Graph& graph, Tally& tally, Scope scope, int worker, const Barriers& barriers)
      : graph_(graph), tally_(tally), scope_(std::move(scope)), worker_(worker), barriers_(barriers) {}

  void read(const Value& block, const std::vector<Value>& ops) {
    const int start = add({Kind::start, block});
    for (const Value& op : ops) is_pipeline(op) ? read_pipeline(op) : read_op(op);
    graph_.blocks.push_back({scope_.rank, worker_, start, add({Kind::end, block})});
  }

 private:
  int add(Event event) {
    if (graph_.events.size() == most_events) {
      event.origin.refuse(fmt::format("passes the limit of {} transfers, signals and waits", most_events));
    }
    event.block = static_cast<int>(graph_.blocks.size());
    event.op = op_;
    event.pace = pace_;
    graph_.events.push_back(std::move(event));
    return static_cast<int>(graph_.events.size()) - 1;
  }

  int count(Kind kind, const Value& op, const Counter& counter, bool relaxed = false) {
    const auto [entry, is_new] =
        tally_.counter_numbers.try_emplace(counter.name, static_cast<int>(graph_.counters.size()));
    if (is_new) graph_.counters.push_back(counter);
    return add({.kind = kind, .origin = op, .counter = entry->second, .relaxed = relaxed});
  }

  /// Executors cut a long message into rounds of their own, so the body is read as one round.
  void read_pipeline(const Value& op) {
    reach_ = op["iter_context"]["num_chunks"].integer(1);
    pace_ = static_cast<double>(reach_) / op["iter_context"]["unit_size"].integer(1);
    for (const Value& inner : op["ops"].list()) {
      if (is_pipeline(inner)) inner.refuse("is a pipeline within a pipeline");
      read_op(inner);
    }
    pace_ = 0;
  }

  void read_op(const Value& op) {
    ++op_;
    const std::string_view name = op["name"].string();
    // A worker's threads are joined and its transfers complete after every step, which is all that these do.
    if (name == "nop") return;
    if (name == "flush") {
      const std::size_t type = read_channel_type(op["channel_type"]);
      for (const Value& id : op["channel_ids"].list()) scope_.channel(type, id);
      return;
    }
    if (name == "signal" || name == "rlxsignal") return read_channels(op, Kind::signal, name != "signal");
    if (name == "wait" || name == "rlxwait") return read_channels(op, Kind::wait, name != "wait");
    if (name == "sem_release") return read_semaphores(op, Kind::signal);
    if (name == "sem_acquire") return read_semaphores(op, Kind::wait);
    if (name == "barrier") return read_barrier(op);
    read_moves(op);
    if (name == "pws" || name == "pwsf") read_channels(op, Kind::signal, false);
  }

  void read_moves(const Value& op) {
    DataOp data = read_data_op(op, scope_);
    if (!data.overrun.empty()) {
      return graph_.report(Finding::Kind::bounds, std::move(data.overrun), {add({Kind::move, op})});
    }
    for (Move& move : data.moves) {
      const bool cut_short = pace_ > 0 && move.size > std::int64_t{reach_} * move.shares;
      tally_.operands += std::ssize(move.sources) + std::ssize(move.destinations);
      if (tally_.operands > most_operands) {
        op.refuse(fmt::format("passes the limit of {} chunks named by all ops", most_operands));
      }
      const int event = add({.kind = Kind::move, .origin = op, .move = std::move(move)});
      if (!cut_short) continue;
      graph_.report(
          Finding::Kind::wrong_result,
          fmt::format("{} is longer than the {} chunks that its pipeline covers", op.place(), reach_),
          {event});
    }
  }

  void read_channels(const Value& op, Kind kind, bool relaxed) {
    const std::size_t type = read_channel_type(op["channel_type"]);
    if (static_cast<ChannelType>(type) == ChannelType::multicast) op["channel_type"].refuse("has no signals");
    const bool port = static_cast<ChannelType>(type) == ChannelType::port;
    for (const Value& id : op["channel_ids"].list()) {
      const Channel& channel = scope_.channel(type, id);
      const int from = kind == Kind::signal ? scope_.rank : channel.peer;
      const int to = kind == Kind::signal ? channel.peer : scope_.rank;
      const std::string name = fmt::format("{} channel {} from rank {} to rank {}", port ? "port" : "memory",
                                           channel.number, from, to);
      count(kind, op, {name, from}, relaxed && !port);
    }
  }

  void read_semaphores(const Value& op, Kind kind) {
    const std::vector<int>& initial = scope_.ranks[scope_.rank].semaphores;
    for (const Value& id : op["semaphore_ids"].list()) {
      const int index = id.index(initial.size(), "the rank's semaphores");
      count(kind, op,
            {fmt::format("semaphore {} of rank {}", index, scope_.rank), scope_.rank, initial[index]});
    }
  }

  /// The first member gathers the others and lets them go, which takes 2(n - 1) flags and not n(n - 1).
  void read_barrier(const Value& op) {
    const int id = op["barrier_id"].integer(0);
    const std::vector<int>& members = barriers_.at(id);
    const auto leg = [&](Kind kind, std::string_view way, int member) {
      count(kind, op,
            {fmt::format("worker {}'s {} barrier {} of rank {}", member, way, id, scope_.rank), scope_.rank});
    };
    if (const int stated = op["num_threadblocks"].integer(1); stated != std::ssize(members)) {
      graph_.report(
          stated > std::ssize(members) ? Finding::Kind::deadlock : Finding::Kind::unbalanced,
          fmt::format("{} is a barrier of {} blocks, but {} name it", op.place(), stated, members.size()),
          {add({Kind::move, op})});
    }
    if (worker_ != members.front()) {
      leg(Kind::signal, "arrival at", worker_);
      return leg(Kind::wait, "release from", worker_);
    }
    for (const int member : std::span(members).subspan(1)) leg(Kind::wait, "arrival at", member);
    for (const int member : std::span(members).subspan(1)) leg(Kind::signal, "release from", member);
  }

  Graph& graph_;
  Tally& tally_;
  Scope scope_;
  int worker_;
  const Barriers& barriers_;
  int op_ = -1;
  double pace_ = 0;
  /// How many chunks of each operand the pipeline's rounds cover.
  int reach_ = 0;
};

}  // namespace

Graph read_graph(const Value& root) {
  const std::vector<Value> gpus = root["gpus"].list(limits::ranks);
  if (gpus.empty()) root["gpus"].refuse("must have an entry for each rank, but is empty");
  Graph graph{root};
  graph.plan.name = root["name"].string();
  graph.plan.steps.resize(gpus.size());
  root["protocol"].choice(std::to_array<std::string_view>({"Simple", "LL"}));

  std::vector<RankTables> ranks;
  for (const Value& gpu : gpus) {
    require_id(gpu, static_cast<int>(ranks.size()));
    ranks.push_back(read_rank_tables(gpu, gpus.size()));
    graph.input_chunks = std::max(graph.input_chunks, ranks.back().chunks[0]);
    graph.output_chunks = std::max(graph.output_chunks, ranks.back().chunks[1]);
  }
  Tally tally;
  for (int rank = 0; rank < std::ssize(gpus); ++rank) {
    const std::vector<Value> blocks = gpus[rank]["threadblocks"].list(limits::workers / gpus.size());
    const Barriers barriers = find_barriers(blocks);
    // A rank with nothing to do still enters the call and returns.
    if (blocks.empty()) BlockReader(graph, tally, {ranks, rank, {}}, 0, barriers).read(gpus[rank], {});
    for (int worker = 0; worker < std::ssize(blocks); ++worker) {
      const Value& block = blocks[worker];
      require_id(block, worker);
      BlockReader(graph, tally, {ranks, rank, read_block_tables(block, ranks[rank])}, worker, barriers)
          .read(block, block["ops"].list());
    }
    graph.plan.workers = std::max(graph.plan.workers, static_cast<int>(blocks.size()));
  }
  return graph;
}

}  // namespace peerloom::plan::mscclpp
