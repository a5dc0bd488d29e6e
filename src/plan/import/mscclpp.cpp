#include "plan/import/mscclpp.hpp"

#include "plan/import/passes.hpp"

namespace peerloom::plan::mscclpp {

LoadedPlan import_plan(const json::Value& root) {
  Graph graph = read_graph(root);
  refine_chunks(graph);
  const bool ends = order_events(graph);
  pair_counters(graph, ends);
  if (ends) check_accesses(graph);
  return translate(graph);
}

}  // namespace peerloom::plan::mscclpp
