#include "plan/verifier/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "plan/limits.hpp"
#include "plan/verifier/placement.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::verifier {
namespace {

/// Input chunks in ascending order, each as rank * input chunks + index.
using Terms = std::vector<int>;

/// Some input chunks, combined.
struct Value {
  Terms terms{};
  /// They were taken in one at a time, in ascending order.
  bool in_order = true;
  int roundings = 0;
  bool completed = false;
};

/// Empty if a step went wrong on the way to it, which is reported already.
using Shared = std::shared_ptr<const Value>;

struct Content {
  Shared value{};
  bool defined = false;
  std::optional<StepId> writer{};
};

Terms without(const Terms& these, const Terms& those) {
  Terms rest;
  std::ranges::set_difference(these, those, std::back_inserter(rest));
  return rest;
}

class ResultCheck {
 public:
  ResultCheck(const Wiring& wiring, const Placement& placement, Findings& findings)
      : wiring_(wiring),
        plan_(wiring.plan()),
        inputs_(input_chunks(plan_)),
        placement_(placement),
        findings_(findings),
        contents_(plan_.ranks()) {}

  void check(Report& report) {
    run(wiring_, 1, findings_, [this](Event event) { visit(event.id); });
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (int index = 0; index < output_chunks(plan_) && !stopped(); ++index) {
        check_output({rank, Buffer::output, index}, report);
      }
    }
  }

 private:
  bool stopped() const { return findings_.full() || terms_followed_ > limits::terms; }
  int term_of(const Chunk& input) const { return input.rank * inputs_ + input.index; }
  Chunk input_of(int term) const { return {term / inputs_, Buffer::input, term % inputs_}; }
  int index_in(const Value& value) const { return value.terms.front() % inputs_; }

  /// In a built-in collective, the terms of a value differ only in their ranks.
  std::string name(const Terms& terms) const {
    if (plan_.custom) {
      return describe(input_of(terms.front())) +
             (terms.size() > 1 ? fmt::format(" and {} more", terms.size() - 1) : "");
    }
    std::vector<int> ranks;
    for (const int term : terms) ranks.push_back(input_of(term).rank);
    return "the input of " + format_ranks(ranks);
  }

  Terms required(const Chunk& output) const {
    Terms terms;
    for (const Chunk& input : required_in(plan_, output)) terms.push_back(term_of(input));
    return terms;
  }

  Shared refuse(StepId id, std::string_view predicate) {
    findings_.add(Kind::wrong_result, id, fmt::format("{}{}", predicate, placement_.remark()));
    return nullptr;
  }

  Content& content_of(const Chunk& chunk) {
    const Chunk memory = placement_.memory_of(chunk);
    Content& content = contents_[memory];
    if (memory.buffer == Buffer::input && !content.defined) {
      content = {std::make_shared<Value>(Value{{term_of(memory)}}), true};
    }
    return content;
  }

  void visit(StepId id) {
    const Step& step = wiring_.step(id);
    if (!moves_data(step) || stopped()) return;
    const Shared value = step.kind == Step::Kind::copy ? read(id, step.sources.front()) : reduce(id);
    for (const Chunk& chunk : step.destinations) contents_[placement_.memory_of(chunk)] = {value, true, id};
  }

  Shared read(StepId id, const Chunk& chunk) {
    const Content& content = content_of(chunk);
    if (!content.defined)
      return refuse(id, fmt::format("reads {} before anything is written to it", describe(chunk)));
    // With this, a plan that is right in both modes is right too where only some ranks call in place.
    if (chunk.buffer == Buffer::input && content.writer && content.value && runs_out_of_place(plan_) &&
        content.value->terms != Terms{term_of(chunk)}) {
      return refuse(id,
                    fmt::format("reads {} after the output that lies over it is written", describe(chunk)));
    }
    const int extent = wiring_.step(id).extent.index % plan_.split;
    if (content.value && index_in(*content.value) % plan_.split != extent) {
      return refuse(id, fmt::format("has the extent of part {} of a block, but {} holds part {}", extent,
                                    describe(chunk), index_in(*content.value) % plan_.split));
    }
    return content.value;
  }

  Shared reduce(StepId id) {
    const Step& step = wiring_.step(id);
    Value sum;
    for (const Chunk& chunk : step.sources) {
      const Shared part = read(id, chunk);
      if (!part || !afford(*part)) return nullptr;
      if (sum.terms.empty()) {
        sum = *part;
        continue;
      }
      if (!plan_.custom && index_in(*part) != index_in(sum)) {
        return refuse(id, fmt::format("mixes input chunk {}, in {}, with input chunk {}", index_in(*part),
                                      describe(chunk), index_in(sum)));
      }
      sum.in_order = sum.in_order && part->terms.size() == 1 && part->terms.front() > sum.terms.back();
      sum.roundings = std::max(sum.roundings, part->roundings);
      sum.terms.insert(sum.terms.end(), part->terms.begin(), part->terms.end());
    }
    if (!std::ranges::is_sorted(sum.terms)) std::ranges::stable_sort(sum.terms);
    if (const auto twice = std::ranges::adjacent_find(sum.terms); twice != sum.terms.end()) {
      return refuse_double(id, *twice);
    }
    ++sum.roundings;
    if (step.completes && !plan_.custom) return complete(id, std::move(sum));
    return std::make_shared<Value>(std::move(sum));
  }

  bool afford(const Value& value) {
    terms_followed_ += std::ssize(value.terms);
    if (terms_followed_ <= limits::terms) return true;
    findings_.add(
        Kind::malformed,
        fmt::format("the plan is too large to verify: its reduces take in more than {} contributions",
                    limits::terms));
    return false;
  }

  Shared refuse_double(StepId id, int term) {
    std::vector<Chunk> holders = wiring_.step(id).sources;
    std::erase_if(holders, [&](const Chunk& chunk) {
      return !std::ranges::binary_search(content_of(chunk).value->terms, term);
    });
    return refuse(id, fmt::format("counts {} twice, in {} and in {}", name(Terms{term}), describe(holders[0]),
                                  describe(holders[1])));
  }

  Shared complete(StepId id, Value sum) {
    if (sum.completed) return refuse(id, "completes a reduction again, so an average would be divided twice");
    if (std::ssize(sum.terms) < plan_.ranks()) {
      Terms all(plan_.ranks());
      for (int rank = 0; rank < plan_.ranks(); ++rank)
        all[rank] = term_of({rank, Buffer::input, index_in(sum)});
      return refuse(id, "completes a reduction that lacks " + name(without(all, sum.terms)));
    }
    sum.completed = true;
    return std::make_shared<Value>(std::move(sum));
  }

  /// How `value` differs from what belongs in `output`, or nothing.
  std::string fault_in(const Value& value, const Chunk& output) const {
    const bool sums_all_ranks = !plan_.custom && reduces(plan_.collective);
    // This spares a list of all ranks for each chunk of each rank.
    if (sums_all_ranks && value.completed && index_in(value) == reduced_index(plan_, output)) return {};

    const Terms wanted = required(output);
    if (const int index = input_of(wanted.front()).index; !plan_.custom && index_in(value) != index) {
      return fmt::format("holds input chunk {} instead of {}", index_in(value), index);
    }
    const Terms missing = without(wanted, value.terms);
    if (missing.empty() && value.terms.size() == wanted.size()) {
      const bool undivided = sums_all_ranks && plan_.ranks() > 1;
      return undivided ? "comes from no reduce that completes it, so an average would not be divided" : "";
    }
    const Terms extra = without(value.terms, wanted);
    if (extra.empty()) return "lacks " + name(missing);
    if (missing.empty()) return fmt::format("holds {}, which it should not", name(extra));
    return fmt::format("holds {} instead of {}", name(extra), name(missing));
  }

  void check_output(const Chunk& output, Report& report) {
    if (!has_buffer(plan_, output.rank, Buffer::output)) return;
    if (plan_.custom && plan_.custom->result[output.rank][output.index].empty()) return;
    // Taken out, or a plan with no steps could leave a value behind for each of millions of chunks.
    const Content content = std::exchange(content_of(output), {});
    if (content.defined && !content.value) return;
    const std::string fault = content.defined ? fault_in(*content.value, output) : "holds nothing";
    if (fault.empty()) {
      report.rank_order = report.rank_order && content.value->in_order;
      report.roundings = std::max(report.roundings, content.value->roundings);
    } else if (content.writer) {
      refuse(*content.writer, fmt::format("is the last to write {}, which then {}", describe(output), fault));
    } else {
      findings_.add(Kind::wrong_result, fmt::format("no step writes {}, so it {}{}", describe(output), fault,
                                                    placement_.remark()));
    }
  }

  const Wiring& wiring_;
  const Plan& plan_;
  int inputs_;
  Placement placement_;
  Findings& findings_;
  ChunkMap<Content> contents_;
  std::int64_t terms_followed_ = 0;
};

/// A step that is longer than a caller's chunk runs into the next one, even if a later step puts the chunk
/// itself right.
void check_extents(const Plan& plan, Findings& findings) {
  for_each_step(plan, [&](StepId id, const Step& step) {
    const int extent = step.extent.index % plan.split;
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (!is_callers(chunk.buffer) || chunk.index % plan.split == extent || findings.full()) continue;
        findings.add(
            states_result(plan) ? Kind::wrong_result : Kind::bounds, id,
            fmt::format("has the extent of part {} of a block, but {} is part {}, which may differ in length",
                        extent, describe(chunk), chunk.index % plan.split));
      }
    }
  });
}

/// A reader that expects more of a packet chunk than was written would wait for ever. Where a result is
/// stated, following the values finds that too.
void check_packet_extents(const Plan& plan, Findings& findings) {
  ChunkMap<int> written(plan.ranks());
  for_each_step(plan, [&](StepId, const Step& step) {
    for (const Chunk& chunk : step.destinations) {
      if (chunk.buffer == Buffer::packets) written[chunk] = step.extent.index % plan.split;
    }
  });
  for_each_step(plan, [&](StepId id, const Step& step) {
    for (const Chunk& chunk : step.sources) {
      const int extent = step.extent.index % plan.split;
      if (chunk.buffer != Buffer::packets || written[chunk] == extent || findings.full()) continue;
      findings.add(
          Kind::deadlock, id,
          fmt::format("waits for part {} of a block in {}, which is sent part {}, and that may be shorter",
                      extent, describe(chunk), written[chunk]));
    }
  });
}

}  // namespace

void check_results(const Wiring& wiring, Findings& findings, Report& report) {
  const Plan& plan = wiring.plan();
  check_extents(plan, findings);
  if (!states_result(plan)) {
    check_packet_extents(plan, findings);
    report.rank_order = false;
    return;
  }
  for (const Placement& placement : placements_of(plan)) {
    if (findings.empty()) ResultCheck(wiring, placement, findings).check(report);
  }
}

}  // namespace peerloom::plan::verifier
