#include "plan/verifier/shape.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"
#include "plan/limits.hpp"

namespace peerloom::plan::verifier {
namespace {

class ShapeCheck {
 public:
  ShapeCheck(const Plan& plan, Findings& findings) : plan_(plan), findings_(findings) {}

  /// Each part relies on those before it.
  void run() const {
    for (const auto part : {&ShapeCheck::check_kind, &ShapeCheck::check_blocks, &ShapeCheck::check_sizes,
                            &ShapeCheck::check_length, &ShapeCheck::check_hosts, &ShapeCheck::check_custom}) {
      if (findings_.empty()) (this->*part)();
    }
  }

  void check_result(const Chunk& output) const {
    const std::vector<Chunk> inputs = required_in(plan_, output);
    for (const Chunk& input : inputs) check_pair(output, "must hold", input);
    if (const auto twice = std::ranges::adjacent_find(inputs); twice != inputs.end()) {
      refuse(fmt::format("the result of {} lists {} twice", describe(output), describe(*twice)));
    }
  }

 private:
  void refuse(std::string message) const { findings_.add(Kind::malformed, std::move(message)); }

  void check_range(std::string_view what, std::int64_t value, std::int64_t least, std::int64_t most) const {
    if (value >= least && value <= most) return;
    refuse(fmt::format("the plan's {} must be {} to {}, not {}", what, least, most, value));
  }

  void check_kind() const {
    check_range("ranks", std::ssize(plan_.steps), 1, limits::ranks);
    if (!is_named(plan_.collective)) refuse("the plan's collective is unknown");
    if (!is_named(plan_.modes)) refuse("the plan's modes are unknown");
    if (has_root(plan_)) check_range("root", plan_.root, 0, plan_.ranks() - 1);
    if (!has_root(plan_) && plan_.root != 0) refuse("the plan has a root, but its collective has none");
    check_range("threads", plan_.threads, 0, limits::threads);
    check_range("replicas", plan_.replicas, 0, limits::replicas);
    check_range("piece_bytes", plan_.piece_bytes, 0, limits::piece_bytes);
    if (!runs_in_place(plan_) && !runs_out_of_place(plan_)) {
      refuse("the plan is only for calls in place, but its collective has no rule for them");
    }
  }

  void check_blocks() const {
    check_range("input blocks", input_blocks(plan_), 1, limits::chunks / plan_.ranks());
    check_range("output blocks", output_blocks(plan_), 1, limits::chunks / plan_.ranks());
  }

  void check_sizes() const {
    const int ranks = plan_.ranks();
    const int blocks = std::max(input_blocks(plan_), output_blocks(plan_));
    check_range("split", plan_.split, 1, limits::chunks / ranks / blocks);
    check_range("workers", plan_.workers, 1, limits::workers / ranks);
    check_range("scratch chunks", plan_.scratch_chunks, 0, limits::chunks / ranks);
    check_range("packet chunks", plan_.packet_chunks, 0, limits::chunks / ranks);
    check_range("flags", plan_.flags, 0, limits::flags / ranks);
    check_range("depth", plan_.depth, 1, limits::rounds);
  }

  void check_length() const {
    std::int64_t steps = 0;
    std::int64_t operands = 0;
    for (const auto& list : plan_.steps) {
      steps += std::ssize(list);
      for (const Step& step : list) {
        operands += std::ssize(step.sources) + std::ssize(step.destinations) + std::ssize(step.flags);
      }
    }
    if (plan_.custom) {
      for (const auto& row : plan_.custom->result) {
        for (const auto& inputs : row) operands += std::ssize(inputs);
      }
    }
    check_range("steps", steps, 0, limits::steps);
    check_range("operands", operands, 0, limits::operands);
  }

  void check_hosts() const {
    if (plan_.hosts.empty()) return;
    if (plan_.hosts.size() != plan_.steps.size()) {
      return refuse(
          fmt::format("the plan has {} ranks, but hosts for {}", plan_.ranks(), plan_.hosts.size()));
    }
    for (const int host : plan_.hosts) check_range("hosts", host, 0, plan_.ranks() - 1);
  }

  /// Whether the table has an entry for each output chunk. It may also be empty.
  template <class Table>
  bool covers_outputs(std::string_view what, const Table& table) const {
    const auto whole = [&](const auto& row) { return std::ssize(row) == output_chunks(plan_); };
    if (table.size() == plan_.steps.size() && std::ranges::all_of(table, whole)) return true;
    if (!table.empty()) {
      refuse(fmt::format("the collective's {} must cover {} output chunks for each of {} ranks", what,
                         output_chunks(plan_), plan_.ranks()));
    }
    return false;
  }

  void check_custom() const {
    if (!plan_.custom) return;
    if (covers_outputs("in-place rule", plan_.custom->in_place)) {
      for (int rank = 0; rank < plan_.ranks(); ++rank) check_in_place(rank);
    }
    if (!covers_outputs("result", plan_.custom->result)) return;
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (int index = 0; index < output_chunks(plan_); ++index) check_result({rank, Buffer::output, index});
    }
  }

  /// Whether `input` exists and is as long as `output` in every call.
  bool check_pair(const Chunk& output, std::string_view relation, const Chunk& input) const {
    const bool exists = input.buffer == Buffer::input && input.rank >= 0 && input.rank < plan_.ranks() &&
                        input.index >= 0 && input.index < input_chunks(plan_);
    if (exists && input.index % plan_.split == output.index % plan_.split) return true;
    if (findings_.full()) return false;
    refuse(fmt::format(
        "{} {} {}, which {}", describe(output), relation, describe(input),
        exists ? "is another part of its block and may differ in length" : "is no input chunk of the plan"));
    return false;
  }

  void check_in_place(int rank) const {
    std::vector<bool> covered(input_chunks(plan_));
    for (int index = 0; index < output_chunks(plan_); ++index) {
      const Chunk output{rank, Buffer::output, index};
      const std::optional<int> under = plan_.custom->in_place[rank][index];
      const Chunk input{rank, Buffer::input, under.value_or(0)};
      if (!under || !check_pair(output, "lies over", input)) continue;
      if (covered[input.index]) refuse("two output chunks lie over " + describe(input));
      covered[input.index] = true;
    }
  }

  const Plan& plan_;
  Findings& findings_;
};

}  // namespace

void check_shape(const Plan& plan, Findings& findings) { ShapeCheck(plan, findings).run(); }

void check_requirement(const Plan& plan, const Chunk& output, Findings& findings) {
  ShapeCheck(plan, findings).check_result(output);
}

}  // namespace peerloom::plan::verifier
