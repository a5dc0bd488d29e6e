#pragma once

#include <vector>

#include "plan/lower.hpp"
#include "plan/program.hpp"

/// Plans that use what the default algorithms do not.
namespace peerloom::execute::samples {

/// Ranks have different steps, and two peers never hear from each other.
inline plan::Plan all_reduce_through_rank_0(int ranks, plan::LoweringOptions options = {}) {
  using plan::Program;
  Program program("star", Collective::all_reduce, ranks);
  for (const int peer : program.peers_of(0)) program.copy(Program::input(peer), program.slot(0, peer));
  program.reduce_in_rank_order(
      [&](int from) { return from == 0 ? Program::input(0) : program.slot(0, from); }, Program::output(0));
  for (const int peer : program.peers_of(0)) {
    program.copy(Program::output(0), Program::scratch(peer));
    program.copy(Program::scratch(peer), Program::output(peer));
  }
  return plan::lower(program, options);
}

/// Two ranks whose lists have a later stage first. It is sound only as one round a call, which a packet chunk
/// makes it, though none is used.
inline plan::Plan all_reduce_in_one_round() {
  using plan::Program;
  using Kind = plan::Step::Kind;
  plan::Plan result{.name = "once", .scratch_chunks = 1, .packet_chunks = 1, .flags = 1, .steps = {}};
  for (const int rank : {0, 1}) {
    const plan::Chunk input = Program::input(rank);
    result.steps.push_back({
        {.kind = Kind::wait, .stage = 1, .flags = {{1 - rank, 0}}},
        {.kind = Kind::reduce,
         .stage = 1,
         .sources = {input, Program::scratch(rank)},
         .destinations = {Program::output(rank)},
         .extent = input,
         .completes = true},
        {.sources = {input}, .destinations = {Program::scratch(1 - rank)}, .extent = input},
        {.kind = Kind::signal, .flags = {{1 - rank, 0}}},
    });
  }
  return result;
}

/// Two ranks, each with a sending and a receiving worker, and one copy of the scratch that takes a credit.
inline plan::Plan all_gather_with_credits() {
  using plan::Program;
  using Kind = plan::Step::Kind;
  plan::Plan result;
  result.collective = Collective::all_gather;
  result.workers = 2;
  result.scratch_chunks = 1;
  result.flags = 2;
  for (const int rank : {0, 1}) {
    const int peer = 1 - rank;
    result.steps.push_back({
        {.kind = Kind::wait, .flags = {{peer, 1}}, .distance = 1},
        {.sources = {Program::input(rank)},
         .destinations = {Program::scratch(peer), Program::output(rank, rank)},
         .extent = Program::input(rank)},
        {.kind = Kind::signal, .flags = {{peer, 0}}},
        {.kind = Kind::wait, .worker = 1, .flags = {{peer, 0}}},
        {.worker = 1,
         .sources = {Program::scratch(rank)},
         .destinations = {Program::output(rank, peer)},
         .extent = Program::input(peer)},
        {.kind = Kind::signal, .worker = 1, .flags = {{peer, 1}}, .distance = 1},
    });
  }
  return result;
}

}  // namespace peerloom::execute::samples
