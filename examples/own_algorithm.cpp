// Writes an all-reduce and a collective of its own, proves them right, and runs them:
//
//     peerloom run -n 4 -- own_algorithm

#include <algorithm>
#include <cstdio>
#include <peerloom/peerloom.hpp>
#include <vector>

namespace {

using peerloom::Chunk;
using peerloom::Collective;
using peerloom::CustomCollective;
using peerloom::Program;

Program my_ring(int ranks) {
  Program program("my_ring", Collective::all_reduce, ranks, {.split = ranks});
  for (int owner = 0; owner < ranks; ++owner) {
    // Chunk `owner` goes round the ring once to be summed,
    Chunk sum = program.input(owner, owner);
    for (const int rank : program.peers_of(owner)) {
      sum = program.reduce_at(rank, {sum, program.input(rank, owner)});
    }
    // and once more to be shared.
    program.copy(sum, program.output(sum.rank, owner));
    for (const int rank : program.peers_of(sum.rank)) {
      sum = program.send(sum, rank);
      program.copy(sum, program.output(rank, owner));
    }
  }
  return program;
}

// Rank r gets the sum of the inputs of ranks 0 to r.
Program prefix_sum(int ranks) {
  Program program("prefix_sum", CustomCollective{}, ranks);
  std::vector<Chunk> inputs;
  for (int rank = 0; rank < ranks; ++rank) {
    inputs.push_back(program.input(rank));
    program.require(program.output(rank), inputs);
    program.copy(program.reduce_at(rank, inputs), program.output(rank));
  }
  return program;
}

bool holds(peerloom::Group& world, peerloom::ConstView data, int wanted) {
  std::vector<int> values(data.count);
  world.copy(values, data);
  return std::ranges::all_of(values, [&](int value) { return value == wanted; });
}

}  // namespace

int main() try {
  auto world = peerloom::Group::from_environment();
  const int rank = world.rank();
  const int ranks = world.size();

  // None of this needs a group or a device.
  const peerloom::Plan ring = my_ring(ranks).lower({.pipelined = true});
  const peerloom::Report report = ring.verify();
  for (const peerloom::Finding& finding : report.findings) std::puts(finding.message.c_str());
  if (rank == 0) std::printf("my_ring moves %g messages\n", report.between_ranks.messages);

  world.add_algorithm(ring);
  world.add_algorithm(prefix_sum(ranks).lower({.protocol = peerloom::Protocol::packets}));

  auto x = world.allocate<int>(100'000);
  auto y = world.allocate<int>(x.size());
  world.copy(x.local(), std::vector<int>(x.size(), rank + 1));
  world.run("prefix_sum", x.local(), y.local());
  world.all_reduce(x.local(), x.local(), peerloom::Reduce::sum, {.algorithm = "my_ring"});

  const bool right = holds(world, x.local(), ranks * (ranks + 1) / 2) &&
                     holds(world, y.local(), (rank + 1) * (rank + 2) / 2);
  std::printf("rank %d of %d: the sums are %s\n", rank, ranks, right ? "right" : "wrong");
  return right ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
