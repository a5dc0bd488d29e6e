#include "plan/verifier/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <numeric>
#include <optional>

#include "base/text.hpp"
#include "plan/verifier/placement.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::verifier {
namespace {

/// One chunk of some ranks' inputs, combined.
struct Value {
  int input_chunk = 0;
  /// Ascending.
  std::vector<int> ranks{};
  /// The ranks were taken in one at a time, in ascending order.
  bool in_order = true;
  int roundings = 0;
  bool completed = false;
};

struct Content {
  /// Empty if a step went wrong on the way here, which is reported already.
  std::shared_ptr<const Value> value{};
  bool written = false;
  std::optional<StepId> writer{};
};

std::vector<int> ranks_missing_from(const std::vector<int>& present, int ranks) {
  std::vector<int> missing(ranks);
  std::iota(missing.begin(), missing.end(), 0);
  std::erase_if(missing, [&](int rank) { return std::ranges::binary_search(present, rank); });
  return missing;
}

class ResultCheck {
 public:
  ResultCheck(const Wiring& wiring, bool in_place, Findings& findings)
      : wiring_(wiring),
        plan_(wiring.plan()),
        placement_{plan_, in_place},
        findings_(findings),
        contents_(plan_.ranks()) {}

  void check(Report& report) {
    run(wiring_, 1, findings_, [this](Event event) { visit(event.id); });
    const int chunks = output_blocks(plan_.collective, plan_.ranks()) * plan_.split;
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (int index = 0; index < chunks; ++index) check_output({rank, Buffer::output, index}, report);
    }
  }

 private:
  using Shared = std::shared_ptr<const Value>;

  Shared refuse(StepId id, std::string_view predicate) {
    findings_.add(Kind::wrong_result, id, fmt::format("{}{}", predicate, placement_.remark()));
    return nullptr;
  }

  Content& content_of(const Chunk& chunk) {
    const Chunk memory = placement_.memory_of(chunk);
    Content& content = contents_[memory];
    if (memory.buffer == Buffer::input && !content.written) {
      content = {std::make_shared<Value>(Value{memory.index, {memory.rank}}), true};
    }
    return content;
  }

  void visit(StepId id) {
    const Step& step = wiring_.step(id);
    if (!moves_data(step)) return;
    const Shared value = step.kind == Step::Kind::copy ? read(id, step.sources.front()) : reduce(id);
    for (const Chunk& chunk : step.destinations) contents_[placement_.memory_of(chunk)] = {value, true, id};
  }

  Shared read(StepId id, const Chunk& chunk) {
    const Content& content = content_of(chunk);
    if (!content.written)
      return refuse(id, fmt::format("reads {} before anything is written to it", describe(chunk)));
    const int extent = wiring_.step(id).extent.index % plan_.split;
    if (content.value && content.value->input_chunk % plan_.split != extent) {
      return refuse(id, fmt::format("has the extent of part {} of a block, but {} holds part {}", extent,
                                    describe(chunk), content.value->input_chunk % plan_.split));
    }
    return content.value;
  }

  Shared reduce(StepId id) {
    const Step& step = wiring_.step(id);
    Value sum;
    for (const Chunk& chunk : step.sources) {
      const Shared term = read(id, chunk);
      if (!term) return nullptr;
      if (sum.ranks.empty()) {
        sum = *term;
        continue;
      }
      if (term->input_chunk != sum.input_chunk) {
        return refuse(id, fmt::format("mixes input chunk {}, in {}, with input chunk {}", term->input_chunk,
                                      describe(chunk), sum.input_chunk));
      }
      sum.in_order = sum.in_order && term->ranks.size() == 1 && term->ranks.front() > sum.ranks.back();
      sum.roundings = std::max(sum.roundings, term->roundings);
      for (const int rank : term->ranks) {
        const auto place = std::ranges::lower_bound(sum.ranks, rank);
        if (place != sum.ranks.end() && *place == rank) {
          return refuse(id, fmt::format("counts the input of rank {} twice, the second time in {}", rank,
                                        describe(chunk)));
        }
        sum.ranks.insert(place, rank);
      }
    }
    ++sum.roundings;
    return step.completes ? complete(id, std::move(sum)) : std::make_shared<Value>(std::move(sum));
  }

  Shared complete(StepId id, Value sum) {
    if (sum.completed) return refuse(id, "completes a reduction again, so an average would be divided twice");
    if (std::ssize(sum.ranks) < plan_.ranks()) {
      return refuse(id, fmt::format("completes a reduction that lacks the input of {}",
                                    format_ranks(ranks_missing_from(sum.ranks, plan_.ranks()))));
    }
    sum.completed = true;
    return std::make_shared<Value>(std::move(sum));
  }

  /// How `value` differs from what belongs in `output`, or nothing.
  std::string fault_in(const Value& value, const Chunk& output) const {
    int expected = output.index;
    if (plan_.collective == Collective::all_gather) expected %= plan_.split;
    if (plan_.collective == Collective::reduce_scatter) expected += output.rank * plan_.split;
    if (value.input_chunk != expected) {
      return fmt::format("holds input chunk {} instead of {}", value.input_chunk, expected);
    }
    if (!reduces(plan_.collective)) {
      const int from = output.index / plan_.split;
      if (value.ranks.front() == from) return {};
      return fmt::format("holds the input of rank {} instead of rank {}", value.ranks.front(), from);
    }
    if (std::ssize(value.ranks) < plan_.ranks()) {
      return "lacks the input of " + format_ranks(ranks_missing_from(value.ranks, plan_.ranks()));
    }
    return value.completed ? ""
                           : "comes from no reduce that completes it, so an average would not be divided";
  }

  void check_output(const Chunk& output, Report& report) {
    const Content& content = content_of(output);
    if (!content.writer) return findings_.add(Kind::wrong_result, "no step writes " + describe(output));
    if (!content.value) return;
    if (const std::string fault = fault_in(*content.value, output); !fault.empty()) {
      refuse(*content.writer, fmt::format("is the last to write {}, which then {}", describe(output), fault));
    }
    report.rank_order = report.rank_order && content.value->in_order;
    report.roundings = std::max(report.roundings, content.value->roundings);
  }

  const Wiring& wiring_;
  const Plan& plan_;
  Placement placement_;
  Findings& findings_;
  ChunkMap<Content> contents_;
};

}  // namespace

void check_results(const Wiring& wiring, Findings& findings, Report& report) {
  for (const bool in_place : {false, true}) {
    if (findings.empty()) ResultCheck(wiring, in_place, findings).check(report);
  }
}

}  // namespace peerloom::plan::verifier
