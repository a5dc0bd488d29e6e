#include "algorithms/hierarchy.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Each host sends each other host its inputs in one message.
Program all_gather_hierarchical_small(const Layout& layout) {
  struct Arrival {
    Chunk chunk;
    int host;
    int owner;
  };
  const std::vector<Host> hosts = hosts_of(layout);
  Program program = hierarchical_program(Collective::all_gather, layout);
  std::vector<Arrival> arrivals;
  for (int from = 0; from < std::ssize(hosts); ++from) {
    for (const int owner : hosts[from]) {
      share_within(program, hosts[from], Program::input(owner), owner);
      for (int to = 0; to < std::ssize(hosts); ++to) {
        if (to == from) continue;
        const Chunk leaving = program.send(Program::input(owner), speaker(hosts, from, to));
        arrivals.push_back({program.send(leaving, speaker(hosts, to, from)), to, owner});
      }
    }
  }
  // These come last, so that no message waits for another.
  for (const auto& [chunk, host, owner] : arrivals) share_within(program, hosts[host], chunk, owner);
  return program;
}

// An input goes along its rail once to each host, and is shared there.
Program all_gather_hierarchical(const Layout& layout) {
  const std::vector<Host> hosts = hosts_of(layout);
  Program program = hierarchical_program(Collective::all_gather, layout);
  int rail = 0;
  for (const Host& home : hosts) {
    for (const int owner : home) {
      for (const Host& host : hosts) {
        const int agent = &host == &home ? owner : on_rail(host, rail);
        share_within(program, host, program.send(Program::input(owner), agent), owner);
      }
      ++rail;
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
