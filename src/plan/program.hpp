#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/chunks.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

/// Who performs a copy between two ranks: the source's rank pushes, the destination's pulls.
enum class Transfer : std::uint8_t { push, pull };

/// A copy or reduce, and the rank that performs it.
struct Operation {
  int rank = 0;
  Step step;
};

/// Dataflow over chunks. It means what it would if its operations ran one after another, as written.
///
/// One program serves calls in place and out of place, so it may not read an input chunk after writing
/// the output chunk that lies over it. This and any other misuse throws an `InvalidArgument`.
class Program {
 public:
  /// Each block of the input and output is cut into `split` chunks.
  Program(std::string name, Collective collective, int ranks, int split = 1);

  static Chunk input(int rank, int index = 0) { return {rank, Buffer::input, index}; }
  static Chunk output(int rank, int index = 0) { return {rank, Buffer::output, index}; }
  static Chunk scratch(int rank, int index = 0) { return {rank, Buffer::scratch, index}; }
  /// The scratch chunk that `owner` keeps for `peer`: one of its first ranks - 1.
  Chunk slot(int owner, int peer) const;

  /// The other ranks, from rank + 1 round. In this order no two ranks turn to the same peer at once, and
  /// all ranks' steps look alike.
  std::vector<int> peers_of(int rank) const;

  void copy(Chunk from, Chunk to, Transfer transfer = Transfer::push);
  /// The rank of `into` combines the sources from left to right, and rounds once.
  void reduce(std::vector<Chunk> sources, Chunk into);

  /// Reduces `source_of(0)`, `source_of(1)`, ... up to the last rank.
  template <class SourceOf>
  void reduce_in_rank_order(SourceOf source_of, Chunk into) {
    std::vector<Chunk> sources;
    sources.reserve(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) sources.push_back(source_of(rank));
    reduce(std::move(sources), into);
  }

  const std::string& name() const { return name_; }
  Collective collective() const { return collective_; }
  int ranks() const { return ranks_; }
  int split() const { return split_; }
  const std::vector<Operation>& operations() const { return operations_; }

 private:
  /// What a chunk holds at this point of the program.
  struct Value {
    Chunk extent{};
    /// How many ranks' inputs went into it: 0 if the chunk holds nothing.
    int contributions = 0;
    bool complete = false;
  };

  [[noreturn]] void refuse(const std::string& cause) const;
  void check_bounds(const Chunk& chunk) const;
  Value read(const Chunk& chunk);
  void write(int rank, Step step, const Value& value);

  std::string name_;
  Collective collective_;
  int ranks_;
  int split_;
  ChunkMap<Value> values_;
  std::vector<Operation> operations_;
};

}  // namespace peerloom::plan
