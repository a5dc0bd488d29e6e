#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "plan/file/json.hpp"
#include "plan/plan.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan::mscclpp {

/// For events, and for the chunks that they name once refined, over all ranks.
inline constexpr std::size_t most_events = std::size_t{1} << 20;
inline constexpr std::int64_t most_operands = std::int64_t{1} << 22;

/// What an edge orders, from the least to the most.
enum class Strength : std::uint8_t {
  /// The sender got here, so its reads are over. Its writes may not be visible yet.
  packet,
  /// The same, but the translation has a flag for it.
  relaxed,
  /// Release and acquire.
  full,
};

struct Edge {
  int from = 0;
  Strength strength = Strength::full;
};

/// A copy or reduce of `size` chunks, of which each operand is the first.
struct Move {
  bool reduces = false;
  std::vector<Chunk> sources{};
  std::vector<Chunk> destinations{};
  int size = 0;
  /// Until chunks are refined: the block does only this one of so many equal shares.
  int share = 0;
  int shares = 1;
};

inline Chunk shifted(Chunk chunk, int by) { return {chunk.rank, chunk.buffer, chunk.index + by}; }

/// One transfer, signal or wait of an op, or the start or end of a thread block.
struct Event {
  enum class Kind : std::uint8_t { start, move, signal, wait, end };

  Kind kind;
  /// The op in the file, or the block.
  json::Value origin;
  /// Indexes `Graph::blocks`.
  int block = 0;
  /// Its op's number in the block.
  int op = -1;
  Move move{};
  int counter = 0;
  bool relaxed = false;
  /// Rounds for each byte of a chunk, or 0 outside a pipeline.
  double pace = 0;
  std::vector<Edge> after{};
};

/// One direction of a channel, a semaphore, or one leg of a barrier.
struct Counter {
  std::string name;
  /// The rank whose signals it counts.
  int sender = 0;
  int initial = 0;
  /// In the order of `Graph::order`.
  std::vector<int> signals{};
  std::vector<int> waits{};
  /// Several blocks signal it, or several wait for it.
  bool shared = false;
};

/// A block's events are numbered in a row, from `start` to `end`.
struct Block {
  int rank = 0;
  int worker = 0;
  int start = 0;
  int end = 0;
};

/// A flag of the translation: set after one event, and awaited before another.
struct Link {
  /// Negative if the wait has no signal.
  int from = 0;
  int to = 0;
  int distance = 0;
};

struct Fault {
  Finding::Kind kind;
  std::string message;
  std::vector<int> events;
};

/// An MSCCL++ plan on its way to becoming a `Plan`. Events name memory as the file does.
struct Graph {
  json::Value root;
  /// All but the steps and what follows from them.
  Plan plan{};
  int input_chunks = 0;
  int output_chunks = 0;
  std::vector<Block> blocks{};
  std::vector<Event> events{};
  std::vector<Counter> counters{};
  std::vector<int> order{};
  std::vector<Link> links{};
  std::vector<Fault> faults{};

  int rank_of(int event) const { return blocks[events[event].block].rank; }
  /// "rank 1, worker 0, op 4 (put)".
  std::string name(int event) const;
  /// Keeps the first few.
  void report(Finding::Kind kind, std::string message, std::vector<int> involved);
  /// The output chunk that is the same memory, or else `chunk` itself.
  Chunk as_output(const Chunk& chunk) const;
};

}  // namespace peerloom::plan::mscclpp
