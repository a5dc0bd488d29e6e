#include "ops/fused.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/tensor.hpp"
#include "base/text.hpp"
#include "execute/device/station.hpp"
#include "ops/arguments.hpp"
#include "ops/collectives.hpp"
#include "ops/engine.hpp"
#include "ops/gemm/norm.hpp"

namespace peerloom::ops {
namespace {

using group::Call;
using Named = std::pair<const char*, std::optional<Tensor>>;

/// With less, a product would have too few rows to be worth reading its other factor for.
constexpr std::size_t least_workspace_bytes = 16 << 20;
constexpr std::size_t most_warm_calls = 4096;

Call call_for(Call::Kind kind, Collective collective, DataType type, std::uint64_t rows, std::uint64_t width,
              Activation activation = Activation::none) {
  return {.count = rows << 32 | width,
          .kind = kind,
          .collective = collective,
          .type = type,
          .root = static_cast<std::uint16_t>(activation)};
}

/// A matrix's rows as a batch of `parts` blocks.
Tensor in_blocks(const Tensor& matrix, std::int64_t parts) {
  const std::int64_t rows = matrix.shape[0] / parts;
  return {matrix.data,
          matrix.type,
          {parts, rows, matrix.shape[1]},
          {rows * matrix.strides[0], matrix.strides[0], matrix.strides[1]}};
}

/// A product of no depth, which comes to `from` plus the bias. Adding its -0 changes no value.
Product moving(const Tensor& to, const Tensor& from, const std::optional<Tensor>& bias = {}) {
  const std::size_t axes = to.shape.size();
  return {.a = {nullptr, to.type, {to.shape[axes - 2], 0}, {0, 0}},
          .b = {nullptr, to.type, {0, to.shape[axes - 1]}, {0, 0}},
          .d = to,
          .c = from,
          .bias = bias,
          .alpha = -1};
}

/// `a` is `a_blocks` blocks of rows, and `d` `d_blocks` of as many rows.
void check_rows(std::string_view call, const Product& product, std::int64_t a_blocks, std::int64_t d_blocks) {
  const Dimensions& a = product.a.shape;
  const Dimensions& b = product.b.shape;
  const Dimensions& d = product.d.shape;
  for (const Tensor* tensor : {&product.a, &product.b, &product.d}) reach_of(call, *tensor);
  if (a.size() != 2 || b.size() != 2 || d.size() != 2 || a[1] != b[0] || b[1] != d[1] ||
      a[0] * d_blocks != d[0] * a_blocks) {
    const auto rows = [](std::int64_t blocks) { return blocks == 1 ? "M" : fmt::format("{} M", blocks); };
    refuse(call, fmt::format("a is {}, b is {} and d is {}, but they must be [{}, K], [K, N] and [{}, N]",
                             describe(a), describe(b), describe(d), rows(a_blocks), rows(d_blocks)));
  }
}

void check_shape(std::string_view call, std::string_view role, const Tensor& given, const Dimensions& due) {
  reach_of(call, given);
  if (given.shape != due)
    refuse(call, fmt::format("{} is {}, but must be {}", role, describe(given.shape), describe(due)));
}

void check_apart(std::string_view call, std::string_view written, const Tensor& target, std::string_view role,
                 const std::optional<Tensor>& other) {
  if (other && overlap(gemm::memory_of(call, target), gemm::memory_of(call, *other)))
    refuse(call, fmt::format("{} lies within the memory of {}", role, written));
}

void check_reach(Engine& engine, const Product& product, const std::optional<Tensor>& gathered,
                 std::optional<Stream> stream) {
  for (const auto& [role, tensor] :
       {Named("factor a", product.a), Named("factor b", product.b), Named("result", product.d),
        Named("addend", product.c), Named("bias", product.bias), Named("gathered factor", gathered)}) {
    if (tensor && std::ranges::count(tensor->shape, 0) == 0)
      engine.executor().check_reach(role, tensor->data, stream);
  }
}

/// A meeting, which gives all ranks the same answer.
bool has_threads_on_one_gpu(Engine& engine, const Call& call) {
  group::Member& member = engine.member();
  struct Place {
    decltype(group::Seat::process) process;
    int host;
    int device;
    bool operator==(const Place&) const = default;
  };
  const Place own{member.board().seat(member.rank()).process, member.hosts().at(member.rank()),
                  engine.device().index()};
  const std::vector<Place> places = member.gather(call, own);
  return engine.device().accelerator() != nullptr && std::ranges::any_of(places, [&](const Place& place) {
           return std::ranges::count(places, place) > 1;
         });
}

}  // namespace

/// One way through a call's steps: either to load their kernels, or to run them.
class Fused::Pass {
 public:
  /// With no stream it only loads.
  Pass(Fused& fused, const Call& call, std::int64_t parts, std::optional<Stream> stream)
      : fused_(fused), call_(call), parts_(parts), stream_(stream) {}

  /// Calls `visit(first row, workspace)` for each piece, with a workspace of [parts, some rows, width].
  template <class Visit>
  void each_piece(const Visit& visit) const {
    const auto rows = static_cast<std::int64_t>(call_.count >> 32);
    const auto width = static_cast<std::int64_t>(call_.count & 0xffffffff);
    const std::size_t most =
        fused_.workspace_->bytes / std::max<std::size_t>(parts_ * width * size_of(call_.type), 1);
    // In whole tiles, if they fit.
    const auto step = static_cast<std::int64_t>(most < 128 ? most : round_down(most, 128));
    for (std::int64_t first = 0; first < rows; first += step) {
      const Dimensions shape{parts_, std::min(step, rows - first), width};
      visit(first, Tensor{fused_.workspace_->local, call_.type, shape, strides_of(shape)});
    }
  }

  void multiply(const GemmOptions& plan, const Product& product) const {
    gemm::Multiplier& multiplier = fused_.multiplier(plan);
    // Not under the lane's lock, which a load needs.
    multiplier.compile(product);
    if (!stream_) return;
    execute::Station* const station = fused_.engine_.executor().station();
    if (station == nullptr) return multiplier.run(product, {});
    // In the collectives' order, since calls on all streams share the workspace.
    station->enqueue(stream_, execute::Lane::Order::collective,
                     [&](Stream stream, bool /*captured*/) { multiplier.run(product, stream); });
  }

  /// This rank's block of a workspace.
  Tensor own_part(const Tensor& workspace) const {
    const Tensor part = workspace.slice(0, parts_ == 1 ? 0 : fused_.engine_.rank(), 1);
    return {part.data, part.type, {part.shape[1], part.shape[2]}, {part.strides[1], part.strides[2]}};
  }

  /// The call's collective, in place.
  void communicate(const Tensor& workspace) const {
    if (!stream_) return;
    const View own(own_part(workspace).data,
                   static_cast<std::size_t>(workspace.shape[1] * workspace.shape[2]), call_.type);
    const View all(workspace.data, own.count * static_cast<std::size_t>(parts_), call_.type);
    const bool gathers = call_.collective == Collective::all_gather;
    fused_.engine_.collectives().run(
        Request{call_.collective, gathers ? own : all, gathers ? all : own, Reduce::sum, stream_});
  }

 private:
  Fused& fused_;
  const Call& call_;
  std::int64_t parts_;
  std::optional<Stream> stream_;
};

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

template <class Steps>
void Fused::run(const Call& call, std::int64_t parts, std::optional<Stream> stream, const Steps& steps) {
  group::Member& member = engine_.member();
  const std::size_t room = std::max(member.settings().staging_bytes.value_or(0), least_workspace_bytes);
  if (const std::size_t bytes = parts * (call.count & 0xffffffff) * size_of(call.type); bytes > room) {
    refuse(fused_name(call),
           fmt::format("a row for each rank takes {}, and the workspace has {}: raise staging_bytes",
                       format_bytes(bytes), format_bytes(room)));
  }
  // A load waits for the kernels of ranks that are threads on the same GPU, so none launches before all have
  // loaded. Such ranks are never warm, since each one's kernels also depend on what the others cannot see.
  if (!warm_.contains(call.words())) {
    const bool crowded = has_threads_on_one_gpu(engine_, call);
    if (!workspace_) workspace_ = engine_.allocate(room);
    member.agree(call, group::attempt(member.rank(), [&] { steps(Pass(*this, call, parts, {})); }));
    if (warm_.size() == most_warm_calls) warm_.clear();
    if (!crowded) warm_.insert(call.words());
  }
  complete(stream, [&](Stream chosen) {
    engine_.collectives().barrier(chosen, call);
    steps(Pass(*this, call, parts, chosen));
  });
}

void Fused::all_gather_matmul(const Product& product, const FusedOptions& options,
                              const std::optional<Tensor>& gathered) {
  constexpr std::string_view name = "all_gather_matmul";
  const Turn turn = engine_.take_turn();
  const std::int64_t ranks = engine_.size();
  const GemmOptions plan{product.d.type, options.activation, options.tf32, options.tile};
  gemm::check(plan, name);
  check_rows(name, product, 1, ranks);
  Product blocks = product;
  blocks.d = in_blocks(product.d, ranks);
  if (product.c) {
    check_shape(name, "c", *product.c, product.d.shape);
    blocks.c = in_blocks(*product.c, ranks);
  }
  gemm::problem_of(blocks, plan.type, false, name);
  if (gathered) {
    check_shape(name, "gathered", *gathered, {product.d.shape[0], product.a.shape[1]});
    gemm::check_result(name, "gathered", *gathered, plan.type);
    for (const auto& [role, other] : {Named("a", product.a), Named("b", product.b), Named("d", product.d),
                                      Named("c", product.c), Named("bias", product.bias)})
      check_apart(name, "gathered", *gathered, role, other);
    gemm::problem_of(moving(in_blocks(*gathered, ranks), product.a), plan.type, false, name);
  }
  check_reach(engine_, product, gathered, options.stream);

  // Each rank has columns of its own, and may activate them as it likes.
  const Call call =
      call_for(Call::Kind::matmul, Collective::all_gather, plan.type, product.a.shape[0], product.a.shape[1]);
  run(call, ranks, options.stream, [&](const Pass& pass) {
    pass.each_piece([&](std::int64_t first, const Tensor& workspace) {
      const std::int64_t rows = workspace.shape[1];
      pass.multiply({plan.type}, moving(pass.own_part(workspace), product.a.slice(0, first, rows)));
      pass.communicate(workspace);
      Product piece = blocks;
      piece.a = workspace;
      piece.d = blocks.d.slice(1, first, rows);
      if (blocks.c) piece.c = blocks.c->slice(1, first, rows);
      pass.multiply(plan, piece);
      if (gathered)
        pass.multiply({plan.type}, moving(in_blocks(*gathered, ranks).slice(1, first, rows), workspace));
    });
  });
}

void Fused::matmul_reduce(Collective collective, const Product& product, const FusedOptions& options) {
  const std::string_view name = group::fused_name({.kind = Call::Kind::matmul, .collective = collective});
  const Turn turn = engine_.take_turn();
  const std::int64_t parts = collective == Collective::reduce_scatter ? engine_.size() : 1;
  const DataType type = product.d.type;
  gemm::check({type, options.activation, options.tf32, options.tile}, name);
  check_rows(name, product, parts, 1);
  if (product.c) refuse(name, "it takes no c");
  Product first_block = product;
  first_block.a = product.a.slice(0, 0, product.d.shape[0]);
  gemm::problem_of(first_block, type, false, name);
  check_apart(name, "d", product.d, "a", product.a);
  check_reach(engine_, product, {}, options.stream);

  const Call call = call_for(Call::Kind::matmul, collective, type, product.d.shape[0], product.d.shape[1],
                             options.activation);
  run(call, parts, options.stream, [&](const Pass& pass) {
    pass.each_piece([&](std::int64_t first, const Tensor& workspace) {
      const std::int64_t rows = workspace.shape[1];
      pass.multiply({type, Activation::none, options.tf32, options.tile},
                    {.a = in_blocks(product.a, parts).slice(1, first, rows),
                     .b = product.b,
                     .d = workspace,
                     .alpha = product.alpha});
      pass.communicate(workspace);
      pass.multiply({type, options.activation},
                    moving(product.d.slice(0, first, rows), pass.own_part(workspace), product.bias));
    });
  });
}

void Fused::all_reduce_rms_norm(const RmsNorm& norm, std::optional<Stream> stream) {
  const Turn turn = engine_.take_turn();
  const DataType type = norm.input.type;
  const std::size_t rows = gemm::check(norm, "all_reduce_rms_norm");
  const Call call = call_for(Call::Kind::rms_norm, Collective::all_reduce, type, rows, norm.weight.count);
  execute::Executor& executor = engine_.executor();
  if (rows != 0) {
    using Array = std::pair<const char*, const void*>;
    for (const auto& [role, data] :
         {Array("input", norm.input.data), Array("output", norm.output.data),
          Array("residual", norm.residual.data), Array("weight", norm.weight.data)})
      executor.check_reach(role, data, stream);
  }
  execute::Station* const station = executor.station();
  backend::Kernel& kernel = norms_.at(static_cast<std::size_t>(type));
  if (station != nullptr && kernel.native == nullptr)
    kernel = station->load(gemm::norm_source(type), gemm::norm_kernel_name, call);

  complete(stream, [&](Stream chosen) {
    engine_.collectives().barrier(chosen, call);
    engine_.collectives().run(Request{Collective::all_reduce, norm.input, norm.output, Reduce::sum, chosen});
    if (station == nullptr) return gemm::normalise_on_host(norm);
    if (rows == 0) return;
    const detail::gemm::Norm parameter{static_cast<char*>(norm.output.data),
                                       static_cast<char*>(norm.residual.data),
                                       static_cast<const char*>(norm.weight.data),
                                       static_cast<detail::u32>(norm.weight.count), norm.epsilon};
    station->enqueue(chosen, execute::Lane::Order::stream, [&](Stream queue, bool /*captured*/) {
      station->launch(kernel, {static_cast<int>(rows), detail::most_threads}, &parameter, queue);
    });
  });
}

}  // namespace peerloom::ops
