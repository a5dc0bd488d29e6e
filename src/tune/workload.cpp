#include "tune/workload.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ops/repertoire.hpp"
#include "peerloom/error.hpp"
#include "plan/collective.hpp"

namespace peerloom::tune {
namespace {

/// The most input chunks that any output chunk must combine.
std::size_t most_terms(const plan::CustomCollective& custom) {
  std::size_t most = 0;
  for (const auto& row : custom.result) {
    for (const auto& terms : row) most = std::max(most, terms.size());
  }
  return most;
}

Data custom_data(const Workload& workload, Data wanted) {
  const plan::Report& report = workload.plan->report;
  if (!workload.states_result() || report.roundings == 0) return wanted;
  // A chunk of one term may be copied or reduced, and only a copy keeps the bits of a NaN.
  if (report.rank_order && report.roundings == 1) return Data::moderate;
  const std::size_t terms = most_terms(*workload.custom()->custom);
  if (workload.op == Reduce::sum && terms > most_exact_terms(workload.type)) {
    throw InvalidArgument(fmt::format(
        "the plan's result cannot be checked in {}: it sums {} chunks in an order of its own, and "
        "only sums of up to {} are exact in that type; use a wider one",
        name_of(workload.type), terms, most_exact_terms(workload.type)));
  }
  return Data::signs;
}

}  // namespace

const plan::Plan* Workload::custom() const {
  return plan && plan->loaded.plan.custom ? &plan->loaded.plan : nullptr;
}

std::string_view Workload::collective_name() const {
  return plan ? plan::collective_name(plan->loaded.plan) : name_of(collective);
}

bool Workload::reduces() const {
  if (custom() == nullptr) return peerloom::reduces(collective);
  return std::ranges::any_of(custom()->steps, [](const std::vector<plan::Step>& steps) {
    return std::ranges::find(steps, plan::Step::Kind::reduce, &plan::Step::kind) != steps.end();
  });
}

bool Workload::states_result() const { return custom() == nullptr || most_terms(*custom()->custom) > 0; }

ops::Shape Workload::shape(int rank, int ranks) const {
  return plan ? ops::shape_of(plan->loaded.plan, rank) : ops::Shape::of(collective, rank, ranks, root);
}

std::size_t Workload::bytes_per_count(int ranks) const {
  const ops::Shape at_root = shape(root, ranks);
  return size_of(type) * std::max(at_root.input_blocks, at_root.output_blocks);
}

Data Workload::data(Data wanted) const {
  if (!plan && (hosts > 1 || any_order) && algorithm.empty() && reduces() && is_floating(type))
    return Data::exact;
  if (!plan) return data_for(collective, algorithm, type, wanted);
  if (!is_floating(type) || !reduces()) return wanted;
  if (custom() != nullptr) return custom_data(*this, wanted);
  // One rank may copy its input, which keeps the bits of a NaN.
  if (plan->loaded.plan.ranks() == 1) return Data::moderate;
  return plan->report.rank_order && plan->report.roundings == 1 ? wanted : Data::exact;
}

}  // namespace peerloom::tune
