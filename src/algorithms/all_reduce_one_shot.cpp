#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank shows its whole input to all, and reduces everything itself. That is the most traffic, but
// only one trip between ranks.
Program all_reduce_one_shot(int ranks) {
  Program program("one_shot", Collective::all_reduce, ranks);
  for (int rank = 0; rank < ranks; ++rank) program.copy(Program::input(rank), Program::scratch(rank));

  for (int rank = 0; rank < ranks; ++rank) {
    program.reduce_in_rank_order(
        [&](int from) { return from == rank ? Program::input(rank) : Program::scratch(from); },
        Program::output(rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
