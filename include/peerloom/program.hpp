#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "peerloom/chunk.hpp"
#include "peerloom/export.hpp"
#include "peerloom/lowering.hpp"
#include "peerloom/plan.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

struct ProgramOptions {
  /// How many chunks each block of the input and output is cut into.
  int split = 1;
  /// Of a collective that has one.
  int root = 0;
  /// A program that serves calls in place may not read an input chunk after writing the output chunk that
  /// lies over it.
  Modes modes = Modes::both;
  /// Each rank's host, from 0. By default all are on one.
  std::vector<int> hosts{};
};

/// The buffers of a collective that a program defines for itself, with `Program::require`.
struct CustomCollective {
  /// The length of each rank's buffers, as multiples of the call's count.
  int input_blocks = 1;
  int output_blocks = 1;
  /// A call may be in place, with an input and an output that start at the same address.
  bool in_place = false;
};

/// An algorithm, as dataflow over chunks. It means what it would if its operations ran one after another, as
/// written; lowering finds what may overlap, and adds the synchronisation. Any misuse throws an
/// `InvalidArgument` that names the cause.
class PEERLOOM_API Program {
 public:
  Program(std::string name, Collective collective, int ranks, const ProgramOptions& options = {});
  Program(std::string name, const CustomCollective& collective, int ranks,
          const ProgramOptions& options = {});
  Program(Program&& other) noexcept;
  Program& operator=(Program&& other) noexcept;
  ~Program();

  // Ranks

  int ranks() const;
  /// The other ranks, from rank + 1 round. In this order no two ranks turn to the same peer at once.
  std::vector<int> peers_of(int rank) const;
  /// The ranks of each host that has any, in ascending order.
  std::vector<std::vector<int>> ranks_by_host() const;

  // Chunks

  /// Inputs are read-only.
  Chunk input(int rank, int index = 0) const;
  Chunk output(int rank, int index = 0) const;
  /// A rank has as much scratch as the program names.
  Chunk scratch(int rank, int index = 0) const;
  /// The scratch chunk that `owner` keeps for `peer`: one of its first ranks - 1.
  Chunk slot(int owner, int peer) const;
  /// A scratch chunk past all that the program has written or been given so far.
  Chunk temporary(int rank);

  // Operations. `worker` pins one to that worker of the rank that performs it.

  void copy(Chunk from, Chunk to, Transfer transfer = Transfer::push, std::optional<int> worker = {});
  /// The rank of `into` combines the sources from left to right, wherever they are, and rounds once.
  void reduce(std::vector<Chunk> sources, Chunk into, std::optional<int> worker = {});
  /// Reduces `source_of(0)`, `source_of(1)`, ... up to the last rank.
  void reduce_in_rank_order(const std::function<Chunk(int rank)>& source_of, Chunk into);
  /// Returns a chunk of `rank` with the value of `from`: `from` itself, or a temporary that it is pushed to.
  [[nodiscard]] Chunk send(Chunk from, int rank);
  /// Sends the terms to `rank`, and returns the chunk there that holds them combined.
  [[nodiscard]] Chunk reduce_at(int rank, std::vector<Chunk> terms);

  /// Defines a custom collective: after a call, the chunk `output` holds the chunks `inputs`, combined in any
  /// order. Nothing is required of other output chunks.
  void require(Chunk output, std::vector<Chunk> inputs);

  /// The plan has no race and no deadlock. Whether it gives the right result is for `Plan::verify` to say.
  [[nodiscard]] Plan lower(const LoweringOptions& options = {}) const;

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace peerloom
