#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/chunks.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

using peerloom::Transfer;

/// A copy or reduce, and the rank that performs it.
struct Operation {
  int rank = 0;
  Step step;
  /// The worker that the program asks for. Otherwise lowering chooses.
  std::optional<int> pin{};
};

/// Dataflow over chunks. It means what it would if its operations ran one after another, as written.
///
/// A program that serves calls in place may not read an input chunk after writing the output chunk that
/// lies over it. This and any other misuse throws an `InvalidArgument`.
class Program {
 public:
  /// Each block of the input and output is cut into `split` chunks.
  Program(std::string name, Collective collective, int ranks, int split = 1);
  Program(std::string name, CustomCollective collective, int ranks, int split = 1);

  /// These two come before the first operation. Without them the root is 0, and both modes are served.
  void set_root(int root);
  void set_modes(Modes modes);
  /// Gives each rank's host, as in `Plan::hosts`. Without this, all are on one.
  void set_hosts(std::vector<int> hosts);
  /// The ranks of each host that has any, in ascending order.
  std::vector<std::vector<int>> ranks_by_host() const;

  /// Gives a custom collective calls in place, whose input and output start at the same address.
  void overlay_from_start();
  /// Adds to a custom collective's result: `output` must end up holding `inputs`, combined.
  void require(Chunk output, std::vector<Chunk> inputs);

  static Chunk input(int rank, int index = 0) { return {rank, Buffer::input, index}; }
  static Chunk output(int rank, int index = 0) { return {rank, Buffer::output, index}; }
  static Chunk scratch(int rank, int index = 0) { return {rank, Buffer::scratch, index}; }
  /// The scratch chunk that `owner` keeps for `peer`: one of its first ranks - 1.
  Chunk slot(int owner, int peer) const;
  /// A scratch chunk past all that the program has used so far.
  Chunk temporary(int rank);
  /// Returns a scratch chunk that is named by its number, and keeps temporaries off it. Refuses one of them.
  Chunk claim(Chunk chunk);

  /// The other ranks, from rank + 1 round. In this order no two ranks turn to the same peer at once, and
  /// all ranks' steps look alike.
  std::vector<int> peers_of(int rank) const;

  /// `worker` pins an operation to that worker of the rank that performs it.
  void copy(Chunk from, Chunk to, Transfer transfer = Transfer::push, std::optional<int> worker = {});
  /// The rank of `into` combines the sources from left to right, and rounds once.
  void reduce(std::vector<Chunk> sources, Chunk into, std::optional<int> worker = {});

  /// Returns a chunk of `rank` with the value of `from`: `from` itself, or a temporary that it is pushed to.
  Chunk send(Chunk from, int rank);
  /// Sends the terms to `rank`, and returns the chunk there that holds them combined.
  Chunk reduce_at(int rank, std::vector<Chunk> terms);

  /// Reduces `source_of(0)`, `source_of(1)`, ... up to the last rank.
  template <class SourceOf>
  void reduce_in_rank_order(SourceOf source_of, Chunk into) {
    std::vector<Chunk> sources;
    sources.reserve(ranks());
    for (int rank = 0; rank < ranks(); ++rank) sources.push_back(source_of(rank));
    reduce(std::move(sources), into);
  }

  /// The plan so far: its name, collective, ranks, split, root, modes and hosts, with no steps.
  const Plan& shape() const { return shape_; }
  const std::string& name() const { return shape_.name; }
  int ranks() const { return shape_.ranks(); }
  int root() const { return shape_.root; }
  int split() const { return shape_.split; }
  const std::vector<Operation>& operations() const { return operations_; }

  /// Refuses a chunk that the program cannot name.
  void check_bounds(const Chunk& chunk) const;
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  /// What a chunk holds at this point of the program.
  struct Value {
    Chunk extent{};
    /// How many ranks' inputs went into it: 0 if the chunk holds nothing. A custom collective stays at 1.
    int contributions = 0;
    bool complete = false;
  };

  Program(Plan shape, int ranks);

  void check_unstarted(std::string_view what) const;
  void check_shape() const;
  Value read(const Chunk& chunk);
  void write(Operation operation, const Value& value);

  Plan shape_;
  ChunkMap<Value> values_;
  /// For each rank, how many scratch chunks are spoken for.
  std::vector<int> scratch_used_;
  /// For each rank, which of them are temporaries.
  std::vector<std::vector<bool>> temporaries_;
  std::vector<Operation> operations_;
};

}  // namespace peerloom::plan
