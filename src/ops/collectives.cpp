#include "ops/collectives.hpp"

#include <fmt/format.h>

#include "algorithms/barrier.hpp"
#include "algorithms/catalog.hpp"
#include "backend/cpu/reduce.hpp"
#include "base/text.hpp"
#include "execute/crossings.hpp"
#include "group/transport/transport.hpp"

namespace peerloom::ops {
namespace {

using group::Call;

std::byte* start_of(ConstView view) { return static_cast<std::byte*>(const_cast<void*>(view.data)); }

void apply_scale(std::string_view call, const Request& request, const Scale& scale, execute::Work& work) {
  if (request.custom || !reduces(request.collective) || request.op != Reduce::sum)
    refuse(call, "a factor goes only with a sum, in all_reduce, reduce_scatter or reduce");
  work.call.kind = Call::Kind::scaled;
  if (const auto* element = std::get_if<const void*>(&scale.value)) {
    check_view(call, "factor", {*element, 1, work.call.type});
    work.factor_at = *element;
  } else if (const auto* real = std::get_if<double>(&scale.value)) {
    work.factor = backend::cpu::factor_bits(work.call.type, *real);
  } else {
    work.factor = backend::cpu::factor_bits(work.call.type, std::get<std::int64_t>(scale.value));
  }
}

}  // namespace

Collectives::Collectives(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor,
                         int ranks_per_device)
    : member_(member),
      heap_(heap),
      executor_(executor),
      on_device_(member.settings().backend != Backend::cpu),
      selection_({.ranks = member.size(),
                  .on_gpu = backend::is_gpu(heap.device()),
                  .ranks_per_device = ranks_per_device,
                  .crowded = member.crowded(),
                  .across_hosts = member.spans_hosts()}),
      repertoire_(member, executor),
      tuned_plans_(member, executor) {}

/// An empty buffer may be anywhere, since nothing of it is touched.
bool Collectives::locate(plan::Exposure needed, const Buffers& buffers, execute::Work& work) const {
  const auto found = [&](ConstView view, group::Location& location) {
    if (view.count != 0) location = heap_.find(view.data, view.bytes());
    return view.count == 0 || location;
  };
  if ((!needed.input || found(buffers.input, work.input_at)) &&
      (!needed.output || found(buffers.output, work.output_at))) {
    return true;
  }
  work.input_at = {};
  return false;
}

bool Collectives::adopt(std::uint16_t algorithm, const Buffers& buffers, execute::Work& work) const {
  if (const TunedPlans::Tuned* tuned = tuned_plans_.find(algorithm)) {
    work.call.algorithm = algorithm;
    return tuned->proof->serves(buffers.in_place) && locate(tuned->proof->needs, buffers, work);
  }
  auto which = group::AddedAlgorithm::of(algorithm);
  if (!which) {
    const algorithms::Algorithm& built_in = algorithms::catalog()[algorithm];
    work.call.algorithm = algorithm;
    if (built_in.needs_symmetric && member_.spans_hosts()) return false;
    return (built_in.in_place || !buffers.in_place) && locate(built_in.exposes, buffers, work);
  }
  const Repertoire::Added* added = repertoire_.added(algorithm, work.call.root);
  if (added == nullptr) return false;
  const Modes modes = added->plan.modes;
  const bool in_its_mode = modes == Modes::both || buffers.in_place == (modes == Modes::in_place);
  which->staged = added->always_staged || !in_its_mode || !locate(added->needs, buffers, work);
  work.call.algorithm = which->number();
  return true;
}

void Collectives::refuse_algorithm(std::uint16_t algorithm, const Buffers& buffers, const Call& call) const {
  const std::string_view name = repertoire_.name(algorithm);
  const std::string_view collective = name_of(call.collective);
  if (group::AddedAlgorithm::of(algorithm))
    refuse(collective, fmt::format("no plan named {} has been added for root {}", quote(name), call.root));
  const algorithms::Algorithm& built_in = algorithms::catalog()[algorithm];
  if (member_.spans_hosts()) refuse(collective, fmt::format("{} needs all ranks on one host", name));
  if (buffers.in_place && !built_in.in_place) refuse(collective, fmt::format("{} cannot run in place", name));
  refuse(collective, fmt::format("{} needs {} in this group's symmetric memory", name,
                                 !built_in.exposes.input    ? "the output"
                                 : !built_in.exposes.output ? "the input"
                                                            : "both the input and the output"));
}

inline bool Collectives::choose_default(const Buffers& buffers, execute::Work& work) const {
  const Selection::Choice choice = selection_.choose(work.call.collective, work.block_bytes);
  if (choice.symmetric != choice.plain && adopt(choice.symmetric, buffers, work)) return true;
  work.call.algorithm = choice.plain;
  return false;
}

/// Buffers count as symmetric just where they do for the default, so ranks that agree untuned look up one
/// entry.
void Collectives::choose_tuned(bool symmetric, const Buffers& buffers, execute::Work& work) const {
  const std::uint16_t untuned = work.call.algorithm;
  const std::uint16_t number = tuning_.find(work.call, symmetric, work.block_bytes);
  if (number == untuned) return;
  // Not every plan of the user's can pre-multiply.
  if (work.call.kind == Call::Kind::scaled && tuned_plans_.find(number)->recipe.plan) return;
  work.input_at = work.output_at = {};
  if (!adopt(number, buffers, work)) adopt(untuned, buffers, work);
}

inline void Collectives::choose(const Request& request, const Buffers& buffers, execute::Work& work) const {
  if (request.candidate) {
    if (adopt(*request.candidate, buffers, work)) return;
    refuse(name_of(request.collective), "the candidate cannot take these buffers");
  }
  // A lone rank's plan need not reduce, and then nothing would apply the factor.
  const bool users_choice = !(request.scale && member_.size() == 1);
  if (!request.algorithm.empty() || request.custom) {
    const std::uint16_t named = repertoire_.find(
        request.custom ? std::nullopt : std::optional(request.collective), request.algorithm);
    if (!adopt(named, buffers, work)) refuse_algorithm(named, buffers, work.call);
    if (users_choice || !group::AddedAlgorithm::of(named)) return;
  }
  for (const Repertoire::Preference& preference : repertoire_.preferences()) {
    const int blocks = std::max(input_blocks(request.collective, member_.size()),
                                output_blocks(request.collective, member_.size()));
    const std::size_t bytes = work.block_bytes * static_cast<std::size_t>(blocks);
    if (users_choice && preference.collective == request.collective && bytes >= preference.least_bytes &&
        bytes <= preference.most_bytes && adopt(preference.algorithm, buffers, work)) {
      return;
    }
  }
  const bool symmetric = choose_default(buffers, work);
  if (!tuning_.empty() && users_choice) choose_tuned(symmetric, buffers, work);
}

inline execute::Work Collectives::resolve(const Request& request) const {
  const Collective collective = request.custom ? Collective() : request.collective;
  const int root = is_rooted(collective) ? request.root : 0;
  if (root != 0) check_peer(name_of(collective), root, member_.size());
  const Shape shape = request.custom ? repertoire_.added(repertoire_.find({}, request.algorithm), 0)->shape
                                     : Shape::of(collective, member_.rank(), member_.size(), root);
  const Buffers buffers = check_request(request, shape);
  if (request.custom && request.op == Reduce::average)
    refuse(shape.call, "a custom collective has no average");
  execute::Work work{.call = {.count = buffers.count,
                              .kind = request.custom ? Call::Kind::custom : Call::Kind::collective,
                              .collective = collective,
                              .type = buffers.type,
                              .op = reduces(collective) ? request.op : Reduce::sum,
                              .root = static_cast<std::uint16_t>(root)},
                     .input = start_of(buffers.input),
                     .output = start_of(buffers.output),
                     .block_bytes = buffers.count * size_of(buffers.type),
                     .stream = request.stream};
  if (request.scale) apply_scale(shape.call, request, *request.scale, work);
  choose(request, buffers, work);
  return work;
}

std::string_view Collectives::algorithm_name(std::uint16_t algorithm) const {
  const TunedPlans::Tuned* tuned = tuned_plans_.find(algorithm);
  return tuned != nullptr ? tuned->recipe.algorithm : repertoire_.name(algorithm);
}

std::string_view Collectives::algorithm_for(const Request& request) const {
  return algorithm_name(resolve(request).call.algorithm);
}

const TunedPlans::Tuned* Collectives::tuned_for(const Request& request) const {
  return tuned_plans_.find(resolve(request).call.algorithm);
}

Collectives::Default Collectives::default_for(const Request& request) const {
  execute::Work work = resolve(request);
  const Shape shape = Shape::of(request.collective, member_.rank(), member_.size(), work.call.root);
  const bool symmetric = choose_default(check_request(request, shape), work);
  return {work.call.algorithm, symmetric};
}

const TuningTable& Collectives::follow(const TuningFile& file, const Hardware& hardware) {
  recent_.forget();
  tuning_ = TuningTable(file, hardware, member_, selection_, tuned_plans_);
  return tuning_;
}

std::unique_ptr<execute::Routine> Collectives::prepare(const Call& call) {
  if (call.kind == Call::Kind::barrier) {
    // A kernel sends every peer a header anyway, so there the extra steps would save no message.
    if (member_.spans_hosts() && !on_device_)
      return executor_.prepare(algorithms::hierarchical_barrier(member_.hosts()), call);
    plan::Plan barrier = algorithms::barrier(member_.size());
    if (member_.spans_hosts()) barrier.hosts = member_.hosts();
    return executor_.prepare(barrier, call);
  }
  if (call.kind == Call::Kind::uneven) {
    const auto build = [&](std::string_view name) {
      return repertoire_.build(algorithms::find(call.collective, name), 0);
    };
    if (!member_.spans_hosts())
      return executor_.prepare(execute::UnevenPlans{build("staged"), build("direct")}, call);
    const plan::Plan staged = build(call.collective == Collective::all_gather ? "pushed" : "staged");
    const plan::Plan never{.name = "", .steps = std::vector<std::vector<plan::Step>>(staged.steps.size())};
    return executor_.prepare(execute::UnevenPlans{staged, never}, call);
  }
  log(member_.settings().log, LogLevel::debug, member_.rank(),
      fmt::format("preparing {} for {}", quote(algorithm_name(call.algorithm)), describe(call)));
  const TunedPlans::Tuned* tuned = tuned_plans_.find(call.algorithm);
  const plan::Plan plan = tuned != nullptr ? TunedPlans::plan_of(*tuned) : repertoire_.plan_for(call);
  if (execute::needs_answers(plan)) heap_.transport()->serve_after_leaving();
  return executor_.prepare(plan, call);
}

inline execute::Routine& Collectives::routine_for(const Call& call) {
  const std::uint64_t key = call.words()[1];
  if (key != latest_key_) {
    std::unique_ptr<execute::Routine>& routine = routines_[key];
    if (!routine) routine = prepare(call);
    latest_key_ = key;
    latest_ = routine.get();
  }
  return *latest_;
}

void Collectives::warm(const Request& request) { routine_for(resolve(request).call); }

void Collectives::check_reach(const execute::Work& work, bool has_input, bool has_output) {
  if (has_input && !work.input_at) executor_.check_reach("input", work.input, work.stream);
  if (has_output && !work.output_at && work.output != work.input)
    executor_.check_reach("output", work.output, work.stream);
  if (work.factor_at != nullptr) executor_.check_reach("factor", work.factor_at, work.stream);
}

inline void Collectives::check_reach(const execute::Work& work) {
  if (on_device_) {
    check_reach(work, work.block_bytes != 0 && work.input != nullptr,
                work.block_bytes != 0 && work.output != nullptr);
  }
}

bool Collectives::is_warm(const Request& request) {
  const execute::Work work = resolve(request);
  check_reach(work);
  const auto found = routines_.find(work.call.words()[1]);
  return found != routines_.end() && found->second;
}

void Collectives::run(const Request& request) {
  RecentCalls::Entry* const recent =
      RecentCalls::takes(request) ? &recent_.entry_for(request, heap_.changes()) : nullptr;
  if (recent == nullptr || recent->routine == nullptr) [[unlikely]] {
    return run_anew(request, recent);
  }
  const auto regions = recent->hold();
  if (!regions) return run_anew(request, recent);
  recent->work.stream = request.stream;
  check_reach(recent->work);
  recent->routine->run(recent->work);
}

[[gnu::noinline]] void Collectives::run_anew(const Request& request, RecentCalls::Entry* recent) {
  execute::Work work = resolve(request);
  check_reach(work);
  execute::Routine& routine = routine_for(work.call);
  routine.run(work);
  if (recent != nullptr) recent->fill(std::move(work), routine);
}

void Collectives::run(const UnevenRequest& request) {
  const auto ranks = static_cast<std::size_t>(member_.size());
  Starts inputs;
  Starts outputs;
  const bool in_place = check_request(request, member_.rank(), member_.size(), inputs, outputs);
  const bool gathers = request.collective == Collective::all_gather;
  execute::Blocks blocks{std::span(inputs).first(gathers ? 2 : ranks + 1),
                         std::span(outputs).first(ranks + 1)};
  execute::Work work{
      .call = {.kind = Call::Kind::uneven, .collective = request.collective, .type = request.input.type},
      .input = start_of(request.input),
      .output = start_of(request.output),
      .stream = request.stream,
      .blocks = &blocks};
  blocks.needs_staging = member_.spans_hosts() || (in_place && !gathers) ||
                         !locate({.output = true}, {{}, request.output}, work);
  if (on_device_) check_reach(work, request.input.count != 0, request.output.count != 0);
  routine_for(work.call).run(work);
}

void Collectives::barrier(std::optional<Stream> stream, const Call& call) {
  routine_for({.kind = Call::Kind::barrier}).run({.call = call, .stream = stream});
}

}  // namespace peerloom::ops
