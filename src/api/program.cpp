#include "peerloom/program.hpp"

#include <utility>

#include "api/plan_state.hpp"
#include "peerloom/error.hpp"
#include "plan/collective.hpp"
#include "plan/lower.hpp"

namespace peerloom {

struct [[gnu::visibility("hidden")]] Program::State : plan::Program {
  State(plan::Program program, const ProgramOptions& options) : plan::Program(std::move(program)) {
    set_root(options.root);
    set_modes(options.modes);
    set_hosts(options.hosts);
  }

  Chunk checked(const Chunk& chunk) const {
    check_bounds(chunk);
    return chunk;
  }
};

namespace {

plan::Program custom_program(std::string name, const CustomCollective& collective, int ranks, int split) {
  plan::CustomCollective custom{name, collective.input_blocks, collective.output_blocks};
  plan::Program program(std::move(name), std::move(custom), ranks, split);
  if (collective.in_place) program.overlay_from_start();
  return program;
}

}  // namespace

Program::Program(std::string name, Collective collective, int ranks, const ProgramOptions& options)
    : state_(std::make_unique<State>(plan::Program(std::move(name), collective, ranks, options.split),
                                     options)) {}

Program::Program(std::string name, const CustomCollective& collective, int ranks,
                 const ProgramOptions& options)
    : state_(std::make_unique<State>(custom_program(std::move(name), collective, ranks, options.split),
                                     options)) {}

Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

Program::State& Program::state() const {
  if (!state_) throw InvalidArgument("the program has been moved from");
  return *state_;
}

int Program::ranks() const { return state().ranks(); }
std::vector<int> Program::peers_of(int rank) const { return state().peers_of(rank); }
std::vector<std::vector<int>> Program::ranks_by_host() const { return state().ranks_by_host(); }

Chunk Program::input(int rank, int index) const { return state().checked(State::input(rank, index)); }
Chunk Program::output(int rank, int index) const { return state().checked(State::output(rank, index)); }
Chunk Program::scratch(int rank, int index) const { return state().claim(State::scratch(rank, index)); }
Chunk Program::slot(int owner, int peer) const { return state().claim(state().slot(owner, peer)); }
Chunk Program::temporary(int rank) { return state().temporary(rank); }

void Program::copy(Chunk from, Chunk to, Transfer transfer, std::optional<int> worker) {
  state().copy(from, to, transfer, worker);
}

void Program::reduce(std::vector<Chunk> sources, Chunk into, std::optional<int> worker) {
  state().reduce(std::move(sources), into, worker);
}

void Program::reduce_in_rank_order(const std::function<Chunk(int)>& source_of, Chunk into) {
  state().reduce_in_rank_order(std::cref(source_of), into);
}

Chunk Program::send(Chunk from, int rank) { return state().send(from, rank); }
Chunk Program::reduce_at(int rank, std::vector<Chunk> terms) {
  return state().reduce_at(rank, std::move(terms));
}
void Program::require(Chunk output, std::vector<Chunk> inputs) { state().require(output, std::move(inputs)); }

Plan Program::lower(const LoweringOptions& options) const {
  // Or a program that forgot to would be called sound, whatever it does.
  if (!plan::states_result(state().shape())) state().refuse("a custom collective must require() its result");
  return PlanState::wrap({plan::lower(state(), options)});
}

}  // namespace peerloom
