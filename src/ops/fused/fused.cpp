#include "ops/fused/fused.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "ops/arguments.hpp"
#include "ops/collectives.hpp"
#include "ops/engine.hpp"
#include "ops/fused/norm.hpp"
#include "ops/fused/pieces.hpp"
#include "ops/fused/route.hpp"

namespace peerloom::ops {
namespace {

using fused::Checked;
using group::Call;

/// With less, a product would have too few rows to be worth reading its other factor for.
constexpr std::size_t least_workspace_bytes = 16 << 20;
constexpr std::size_t counter_bytes = detail::gemm::counters::bytes;
constexpr std::size_t most_warm_calls = 4096;
/// One cluster's multiprocessors, with which another group's fused kernel gets on however long this one
/// waits.
constexpr int spared_units = 2;

void check_reach(Engine& engine, const Checked& checked, std::optional<Stream> stream) {
  using Named = std::pair<const char*, std::optional<Tensor>>;
  const Product& product = checked.product;
  for (const auto& [role, tensor] :
       {Named("factor a", product.a), Named("factor b", product.b), Named("result", product.d),
        Named("addend", product.c), Named("bias", product.bias),
        Named("gathered factor", checked.gathered)}) {
    if (tensor && std::ranges::count(tensor->shape, 0) == 0)
      engine.executor().check_reach(role, tensor->data, stream);
  }
}

}  // namespace

Fused::Fused(Engine& engine) : engine_(engine) {
  if (execute::Station* station = engine.executor().station()) norm_kernels_.emplace(*station);
}

gemm::Multiplier& Fused::multiplier(const GemmOptions& plan) {
  const auto known = std::ranges::find(multipliers_, plan, &gemm::Multiplier::plan);
  return known != multipliers_.end()
             ? *known
             : multipliers_.emplace_back(engine_.device(), plan, engine_.member().settings());
}

template <class Enqueue>
void Fused::complete(std::optional<Stream> stream, const Enqueue& enqueue) {
  if (stream) return enqueue(*stream);
  if (backend::Accelerator* accelerator = engine_.device().accelerator())
    accelerator->follow_default_stream(engine_.stream());
  enqueue(engine_.stream());
  engine_.synchronize();
}

std::size_t Fused::room() const {
  return std::max(engine_.member().settings().staging_bytes.value_or(0), least_workspace_bytes);
}

void Fused::start(const Call& call) {
  struct Place {
    decltype(group::Seat::process) process;
    int host;
    int device;
    bool operator==(const Place&) const = default;
  };
  group::Member& member = engine_.member();
  const backend::Accelerator* const accelerator = engine_.device().accelerator();
  const std::vector<Place> places =
      member.gather(call, Place{member.board().seat(member.rank()).process, member.hosts().at(member.rank()),
                                engine_.device().index()});
  threads_share_a_gpu_ = accelerator != nullptr && std::ranges::any_of(places, [&](const Place& place) {
                           return std::ranges::count(places, place) > 1;
                         });
  const bool own = accelerator != nullptr && !member.spans_hosts() && accelerator->has_atomics_on_peers();
  signals_ = std::ranges::count(member.gather(call, own ? 1 : 0), 0) == 0;
  workspace_ = engine_.allocate(counter_bytes + room());
}

void Fused::take_steps(const Checked& checked, std::optional<Stream> stream) {
  execute::Station* const station = engine_.executor().station();
  // In the collectives' order, since calls on all streams share the workspace. A load needs the lane's lock,
  // so it comes first.
  const auto enqueue = [&](const auto& launch) {
    if (stream)
      station->enqueue(stream, execute::Lane::Order::collective, [&](Stream on, bool) { launch(on); });
  };
  if (auto whole = signals_ ? fused::plan_route(checked, engine_.size(), room()) : std::nullopt) {
    fused::bind(*whole, checked, station->identity(), *workspace_);
    whole->compute_units =
        std::max((station->accelerator.compute_units() - spared_units) / engine_.ranks_per_device(), 1);
    gemm::Kernels& kernels = *multiplier(checked.plan).kernels();
    kernels.compile(*whole);
    return enqueue([&](Stream on) { kernels.launch(*whole, on); });
  }
  const auto multiply = [&](const GemmOptions& plan, const Product& product) {
    gemm::Multiplier& chosen = multiplier(plan);
    chosen.compile(product);
    if (station != nullptr) return enqueue([&](Stream on) { chosen.run(product, on); });
    if (stream) chosen.run(product, {});
  };
  const auto communicate = [&](View input, View output) {
    if (stream)
      engine_.collectives().run(Request{checked.call.collective, input, output, Reduce::sum, stream});
  };
  fused::run_in_pieces(checked, engine_.rank(), engine_.size(), {workspace_->local + counter_bytes, room()},
                       {std::ref(multiply), std::ref(communicate)});
}

void Fused::run(const Checked& checked, std::optional<Stream> stream) {
  const Call& call = checked.call;
  group::Member& member = engine_.member();
  check_reach(engine_, checked, stream);
  const std::size_t parts = call.collective == Collective::all_reduce ? 1 : engine_.size();
  if (const std::size_t bytes = parts * checked.width() * size_of(call.type); bytes > room()) {
    refuse(fused_name(call),
           fmt::format("a row for each rank takes {}, and the workspace has {}: raise staging_bytes",
                       format_bytes(bytes), format_bytes(room())));
  }
  // A load waits for the kernels of ranks that are threads on the same GPU, so none launches before all have
  // loaded. Such ranks are never warm, since each one's kernels also depend on what the others cannot see.
  if (!warm_.contains(call.words())) {
    if (!workspace_) start(call);
    member.agree(call, group::attempt(member.rank(), [&] { take_steps(checked, {}); }));
    if (warm_.size() == most_warm_calls) warm_.clear();
    if (!threads_share_a_gpu_) warm_.insert(call.words());
  }
  complete(stream, [&](Stream chosen) {
    engine_.collectives().barrier(chosen, call);
    // A warm call may still need a new kernel. If that fails, peers that have passed the barrier must hear.
    if (group::Failure failure = group::attempt(member.rank(), [&] { take_steps(checked, chosen); })) {
      failure.kind = group::Failure::Kind::device;
      member.fail_and_raise(failure);
    }
  });
}

void Fused::all_gather_matmul(const Product& product, const FusedOptions& options,
                              const std::optional<Tensor>& gathered) {
  const Turn turn = engine_.take_turn();
  run(fused::check_gathering(product, options, gathered, engine_.size()), options.stream);
}

void Fused::matmul_reduce(Collective collective, const Product& product, const FusedOptions& options) {
  const Turn turn = engine_.take_turn();
  run(fused::check_reducing(collective, product, options, engine_.size()), options.stream);
}

void Fused::all_reduce_rms_norm(const RmsNorm& norm, std::optional<Stream> stream) {
  const Turn turn = engine_.take_turn();
  const std::size_t rows = fused::check(norm, "all_reduce_rms_norm");
  const Call call =
      fused::call_for(Call::Kind::rms_norm, Collective::all_reduce, norm.input.type, rows, norm.weight.count);
  if (rows != 0) {
    using Array = std::pair<const char*, const void*>;
    for (const auto& [role, data] :
         {Array("input", norm.input.data), Array("output", norm.output.data),
          Array("residual", norm.residual.data), Array("weight", norm.weight.data)})
      engine_.executor().check_reach(role, data, stream);
  }
  if (norm_kernels_) {
    if (norm_kernels_->can_reduce(norm)) return norm_kernels_->reduce_and_normalise(norm, call, stream);
    norm_kernels_->load(call);
  }
  complete(stream, [&](Stream chosen) {
    engine_.collectives().barrier(chosen, call);
    engine_.collectives().run(Request{Collective::all_reduce, norm.input, norm.output, Reduce::sum, chosen});
    norm_kernels_ ? norm_kernels_->normalise(norm, chosen) : fused::normalise_on_host(norm);
  });
}

}  // namespace peerloom::ops
