#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plan/plan.hpp"

/// What a plan's collective asks for, be it built in or custom. These take a plan whose sizes are in order:
/// one in which the verifier finds nothing `malformed`.
namespace peerloom::plan {

std::string_view collective_name(const Plan& plan);

int input_blocks(const Plan& plan);
int output_blocks(const Plan& plan);
inline int input_chunks(const Plan& plan) { return input_blocks(plan) * plan.split; }
inline int output_chunks(const Plan& plan) { return output_blocks(plan) * plan.split; }
/// How many chunks each rank has in that buffer.
int chunks_in(const Plan& plan, Buffer buffer);
/// Ranks other than the root lack an input or an output in a collective that has a root.
bool has_buffer(const Plan& plan, int rank, Buffer buffer);
inline bool has_root(const Plan& plan) { return !plan.custom && is_rooted(plan.collective); }

/// Whether a call has an operation to reduce with.
bool may_reduce(const Plan& plan);

bool runs_in_place(const Plan& plan);
inline bool runs_out_of_place(const Plan& plan) { return plan.modes != Modes::in_place; }
/// The input chunk that is the same memory as `chunk` in a call in place, if `chunk` is such an output
/// and the plan is for such calls.
std::optional<Chunk> input_under(const Plan& plan, const Chunk& chunk);
/// One name for the chunks that are the same memory in a call in place: the input among them.
inline Chunk storage_of(const Plan& plan, const Chunk& chunk) {
  return input_under(plan, chunk).value_or(chunk);
}
/// Gives a custom collective the rule for calls in place by which input and output start at the same address.
void overlay_from_start(Plan& plan);

/// Which of the caller's buffers peers touch. Those must be symmetric.
struct Exposure {
  bool input = false;
  bool output = false;

  bool operator==(const Exposure&) const = default;
};

/// Of that rank's buffers. It goes through the whole plan.
Exposure exposure(const Plan& plan, int rank);
/// Whether any rank's are touched.
bool is_direct(const Plan& plan);

/// In a built-in reduction: the index of the input chunks that `output` combines.
int reduced_index(const Plan& plan, const Chunk& output);

inline bool states_result(const Plan& plan) { return !plan.custom || !plan.custom->result.empty(); }
/// The input chunks that `output` must hold, combined, in ascending order. None if nothing is required of it.
std::vector<Chunk> required_in(const Plan& plan, const Chunk& output);

}  // namespace peerloom::plan
