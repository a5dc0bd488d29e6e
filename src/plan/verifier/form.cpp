#include "plan/verifier/form.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"
#include "plan/limits.hpp"
#include "plan/verifier/shape.hpp"

namespace peerloom::plan::verifier {
namespace {

class StepCheck {
 public:
  StepCheck(const Plan& plan, StepId id, Findings& findings)
      : plan_(plan), id_(id), step_(plan.steps[id.rank][id.index]), findings_(findings) {}

  void run() const {
    check_index("worker", step_.worker, plan_.workers);
    check_index("stage", step_.stage, limits::rounds);
    require(!step_.completes || step_.kind == Step::Kind::reduce, "completes a reduction, but is no reduce");
    switch (step_.kind) {
      case Step::Kind::copy:
        require(step_.sources.size() == 1, "must have exactly one source");
        return check_move();
      case Step::Kind::reduce:
        require(may_reduce(plan_), "is in a collective that has no operation to reduce with");
        require(!step_.sources.empty(), "has no source");
        return check_move();
      case Step::Kind::signal:
      case Step::Kind::wait: return check_flags();
    }
    require(false, "is of no known kind");
  }

 private:
  void require(bool condition, std::string_view otherwise) const {
    if (!condition) findings_.add(Kind::malformed, id_, otherwise);
  }

  void check_index(std::string_view what, int index, int count) const {
    if (index >= 0 && index < count) return;
    findings_.add(Kind::bounds, id_, fmt::format("names {} {}, but there are {}", what, index, count));
  }

  void check_chunk(const Chunk& chunk) const {
    check_index("rank", chunk.rank, plan_.ranks());
    const int count = chunks_in(plan_, chunk.buffer);
    if (chunk.index >= 0 && chunk.index < count) return;
    findings_.add(Kind::bounds, id_,
                  fmt::format("names {}, but that buffer has {} chunks", describe(chunk), count));
  }

  void check_operand(const Chunk& chunk) const {
    check_chunk(chunk);
    if (has_buffer(plan_, chunk.rank, chunk.buffer)) return;
    findings_.add(Kind::bounds, id_,
                  fmt::format("names {}, but in {} only the root, rank {}, has that buffer", describe(chunk),
                              collective_name(plan_), plan_.root));
  }

  void check_move() const {
    require(step_.flags.empty() && step_.distance == 0, "has flags or a distance, but is no signal or wait");
    require(step_.extent.buffer == Buffer::input, "has an extent that is not an input chunk");
    check_chunk(step_.extent);
    for (const Chunk& chunk : step_.sources) {
      check_operand(chunk);
      require(chunk.buffer != Buffer::packets || chunk.rank == id_.rank, "reads a peer's packets");
    }
    require(!step_.destinations.empty(), "has no destination");
    for (const Chunk& chunk : step_.destinations) {
      check_operand(chunk);
      require(chunk.buffer != Buffer::input, "writes an input, which is read-only");
      require(step_.kind != Step::Kind::copy || step_.sources.empty() || chunk != step_.sources.front(),
              "copies a chunk to itself");
    }
    if (step_.destinations.size() < 2) return;
    std::vector<Chunk> sorted = step_.destinations;
    std::ranges::sort(sorted);
    require(std::ranges::adjacent_find(sorted) == sorted.end(), "lists a destination twice");
  }

  void check_flags() const {
    require(step_.sources.empty() && step_.destinations.empty(), "has chunks, but is no copy or reduce");
    require(!step_.flags.empty(), "has no flag");
    check_index("distance", step_.distance, limits::rounds + 1);
    for (const Flag& flag : step_.flags) {
      check_index("rank", flag.peer, plan_.ranks());
      check_index("flag", flag.index, plan_.flags);
    }
  }

  const Plan& plan_;
  StepId id_;
  const Step& step_;
  Findings& findings_;
};

}  // namespace

void check_form(const Plan& plan, Findings& findings) {
  check_shape(plan, findings);
  if (!findings.empty()) return;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (int index = 0; index < std::ssize(plan.steps[rank]) && !findings.full(); ++index) {
      StepCheck(plan, {rank, index}, findings).run();
    }
  }
}

}  // namespace peerloom::plan::verifier
