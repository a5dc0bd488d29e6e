#include "plan/staged.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "plan/limits.hpp"
#include "plan/lower.hpp"
#include "plan/lowering/schedule.hpp"
#include "plan/sequence.hpp"
#include "plan/verifier/placement.hpp"

// The plan's moves become operations again, with scratch in place of the caller's chunks, and are lowered
// afresh. Lowering adds the synchronisation, and fuses away the copies that were not needed after all.
namespace peerloom::plan {
namespace {

/// A pipeline goes through its steps once more for each stage, which a short message pays for too.
constexpr int deepest_pipeline = 128;

class Stager {
 public:
  explicit Stager(const Plan& plan)
      : plan_(plan),
        placement_(verifier::placements_of(plan).front()),
        stand_ins_(plan.ranks()),
        scratch_used_(plan.ranks()) {}

  std::vector<Operation> run() {
    for (const Location& move : moves_in_sequence(plan_)) add(move.rank, plan_.steps[move.rank][move.step]);
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (int index = 0; index < output_chunks(plan_); ++index) copy_out({rank, Buffer::output, index});
    }
    return std::move(operations_);
  }

 private:
  /// The scratch that takes the place of a chunk of the original.
  struct StandIn {
    std::optional<Chunk> chunk;
    /// Of the original's last write, if there was one.
    std::optional<Chunk> extent;
  };

  StandIn& stand_in_for(const Chunk& chunk) { return stand_ins_[placement_.memory_of(chunk)]; }
  Chunk fresh_scratch(int rank) { return {rank, Buffer::scratch, scratch_used_[rank]++}; }

  void add_copy(const Chunk& from, const Chunk& to, const Chunk& extent) {
    operations_.push_back({from.rank, {.sources = {from}, .destinations = {to}, .extent = extent}});
  }

  Chunk read(int rank, const Chunk& chunk, const Chunk& extent) {
    const Chunk memory = placement_.memory_of(chunk);
    StandIn& stand_in = stand_in_for(chunk);
    if (stand_in.chunk && (stand_in.extent || chunk.rank != rank)) return *stand_in.chunk;
    // A plan that states no result may read scratch that holds nothing. Any data will do for that.
    if (!is_callers(memory.buffer)) return {rank, Buffer::input, extent.index};
    if (memory.rank == rank) return memory;
    stand_in.chunk = fresh_scratch(memory.rank);
    add_copy(memory, *stand_in.chunk, memory.buffer == Buffer::input ? memory : extent);
    return *stand_in.chunk;
  }

  void add(int rank, const Step& original) {
    Step step{.kind = original.kind, .extent = original.extent, .completes = original.completes};
    for (const Chunk& chunk : original.sources) step.sources.push_back(read(rank, chunk, step.extent));
    for (const Chunk& chunk : original.destinations) {
      StandIn& stand_in = stand_in_for(chunk);
      if (!stand_in.chunk) stand_in.chunk = fresh_scratch(chunk.rank);
      stand_in.extent = step.extent;
      if (step.kind == Step::Kind::reduce || *stand_in.chunk != step.sources.front()) {
        step.destinations.push_back(*stand_in.chunk);
      }
    }
    if (!step.destinations.empty()) operations_.push_back({rank, std::move(step)});
  }

  /// These come last, so no input is read after an output has been written over it.
  void copy_out(const Chunk& output) {
    if (const StandIn& stand_in = stand_in_for(output); stand_in.chunk && stand_in.extent) {
      add_copy(*stand_in.chunk, output, *stand_in.extent);
    } else if (!required_in(plan_, output).empty()) {
      // The original is for calls in place, and found the result there already.
      add_copy(placement_.memory_of(output), output, placement_.memory_of(output));
    }
  }

  const Plan& plan_;
  verifier::Placement placement_;
  ChunkMap<StandIn> stand_ins_;
  /// By rank.
  std::vector<int> scratch_used_;
  std::vector<Operation> operations_;
};

/// A plan with no scratch ran a long message in one round, and would now wait in each of many.
bool wants_pipeline(const Plan& plan) {
  const auto has_stages = [](const std::vector<Step>& steps) {
    return std::ranges::any_of(steps, [](const Step& step) { return step.stage > 0; });
  };
  return plan.scratch_chunks == 0 || std::ranges::any_of(plan.steps, has_stages);
}

}  // namespace

Plan staged(const Plan& plan) {
  Plan shape = plan;
  shape.modes = Modes::both;
  const bool serves_all_modes = runs_out_of_place(plan) && runs_in_place(plan) == runs_in_place(shape);
  if (serves_all_modes && !is_direct(plan)) return shape;

  shape.steps.assign(plan.ranks(), {});
  const Dataflow flow{.shape = shape, .operations = Stager(plan).run()};
  const bool packets = plan.packet_chunks > 0;
  return lower(shape, flow.operations,
               {.protocol = packets ? Protocol::packets : Protocol::signals,
                .pipelined = !packets && wants_pipeline(plan) && schedule(flow).levels <= deepest_pipeline,
                .reuse_scratch = true,
                .threads = plan.threads,
                .replicas = std::min(plan.replicas * plan.workers, limits::replicas),
                .piece_bytes = plan.piece_bytes});
}

}  // namespace peerloom::plan
