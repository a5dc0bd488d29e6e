#pragma once

#include "plan/file/load.hpp"
#include "plan/import/graph.hpp"

/// The passes of an import, in the order in which they run.
namespace peerloom::plan::mscclpp {

/// Resolves the file's tables into events and counters.
Graph read_graph(const json::Value& root);

/// Cuts chunks until each block's share of an operand is whole chunks, and sets the plan's collective.
void refine_chunks(Graph& graph);

/// Finds an order in which one thread could run all events, and returns whether there is one. If not, the
/// events that never run come last, where the verifier will find their deadlock.
bool order_events(Graph& graph);

/// Links each wait to the signals that come before it in every run.
void pair_counters(Graph& graph, bool ends);

/// Reports the races that the translation would hide, and adds the links that a plan needs and MSCCL++ does
/// without: where only a packet orders a read before a write, and where the next round reuses scratch.
void check_accesses(Graph& graph);

LoadedPlan translate(const Graph& graph);

}  // namespace peerloom::plan::mscclpp
