#include <bit>

#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Partners at distance n/2, n/4, ... each give the other half of what they still hold, and then retrace
// their steps with the sums. Ranks past the greatest power of two hand their work to a partner within it.
Program all_reduce_halving_doubling(int ranks) {
  const int core = static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)));
  Program program("halving_doubling", Collective::all_reduce, ranks, core);
  for (int owner = 0; owner < core; ++owner) {
    std::vector<Chunk> held(ranks);
    for (int rank = 0; rank < ranks; ++rank) held[rank] = Program::input(rank, owner);
    const auto take = [&](int rank, int from) {
      held[rank] = program.reduce_at(rank, {held[rank], held[from]});
    };
    const auto give = [&](int rank, int to) { held[to] = program.send(held[rank], to); };

    for (int extra = core; extra < ranks; ++extra) take(extra - core, extra);
    for (int distance = core / 2; distance >= 1; distance /= 2) {
      for (int near = 0; near < distance; ++near) take(owner ^ near, owner ^ near ^ distance);
    }
    for (int distance = 1; distance < core; distance *= 2) {
      for (int near = 0; near < distance; ++near) give(owner ^ near, owner ^ near ^ distance);
    }
    for (int extra = core; extra < ranks; ++extra) give(extra - core, extra);
    for (int rank = 0; rank < ranks; ++rank) program.copy(held[rank], Program::output(rank, owner));
  }
  return program;
}

}  // namespace peerloom::algorithms
