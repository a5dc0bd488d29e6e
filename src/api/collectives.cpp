// The calls of `Group` that other ranks take part in.

#include "api/calls.hpp"
#include "api/plan_state.hpp"
#include "base/names.hpp"
#include "ops/arguments.hpp"

namespace peerloom {
namespace {

inline ops::Request request_of(Collective collective, const ConstView& input, const View& output, Reduce op,
                               int root, const CallOptions& options) {
  // Field by field, since GCC would begin a braced list by clearing all with a slow string instruction.
  ops::Request request;
  request.collective = collective;
  request.input = input;
  request.output = output;
  request.op = op;
  request.stream = options.stream;
  request.algorithm = options.algorithm;
  request.root = root;
  if (options.factor) request.scale = Internals::scale_of(*options.factor);
  return request;
}

ops::Request request_of(const CollectiveCall& call) {
  if (!is_named(call.collective))
    ops::refuse("run", "there is no collective number " + std::to_string(static_cast<int>(call.collective)));
  return request_of(call.collective, call.input, call.output,
                    reduces(call.collective) ? call.op : Reduce::sum,
                    is_rooted(call.collective) ? call.root : 0, call.options);
}

void call(const Group& group, Collective collective, const ConstView& input, const View& output, Reduce op,
          int root, const CallOptions& options, std::string_view function = __builtin_FUNCTION()) {
  const ops::Request request = request_of(collective, input, output, op, root, options);
  make(
      group, [&](ops::Engine& engine) { engine.run(request); }, function);
}

}  // namespace

ops::Scale Internals::scale_of(const Factor& factor) {
  switch (factor.kind_) {
    case Factor::Kind::real: return {factor.real_};
    case Factor::Kind::integer: return {factor.integer_};
    case Factor::Kind::element: break;
  }
  return {factor.element_};
}

void Group::barrier(std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.barrier(stream); });
}

void Group::all_reduce(ConstView input, View output, Reduce op, const CallOptions& options) {
  call(*this, Collective::all_reduce, input, output, op, 0, options);
}

void Group::all_gather(ConstView input, View output, const CallOptions& options) {
  call(*this, Collective::all_gather, input, output, Reduce::sum, 0, options);
}

void Group::reduce_scatter(ConstView input, View output, Reduce op, const CallOptions& options) {
  call(*this, Collective::reduce_scatter, input, output, op, 0, options);
}

void Group::all_to_all(ConstView input, View output, const CallOptions& options) {
  call(*this, Collective::all_to_all, input, output, Reduce::sum, 0, options);
}

void Group::broadcast(ConstView input, View output, int root, const CallOptions& options) {
  call(*this, Collective::broadcast, input, output, Reduce::sum, root, options);
}

void Group::reduce(ConstView input, View output, Reduce op, int root, const CallOptions& options) {
  call(*this, Collective::reduce, input, output, op, root, options);
}

void Group::gather(ConstView input, View output, int root, const CallOptions& options) {
  call(*this, Collective::gather, input, output, Reduce::sum, root, options);
}

void Group::scatter(ConstView input, View output, int root, const CallOptions& options) {
  call(*this, Collective::scatter, input, output, Reduce::sum, root, options);
}

void Group::run(const CollectiveCall& call) {
  const ops::Request request = request_of(call);
  make(
      *this, [&](ops::Engine& engine) { engine.run(request); }, name_of(call.collective));
}

void Group::prepare(const CollectiveCall& call) {
  make(*this, [&](ops::Engine& engine) { engine.warm(request_of(call)); });
}

bool Group::is_prepared(const CollectiveCall& call) const {
  return engine_of(*this).is_warm(request_of(call));
}

void Group::all_gather_v(ConstView input, View output, std::span<const std::size_t> counts,
                         std::optional<Stream> stream) {
  const ops::UnevenRequest request{Collective::all_gather, input, output, {}, counts, stream};
  make(*this, [&](ops::Engine& engine) { engine.run(request); });
}

void Group::all_to_all_v(ConstView input, std::span<const std::size_t> input_counts, View output,
                         std::span<const std::size_t> output_counts, std::optional<Stream> stream) {
  const ops::UnevenRequest request{Collective::all_to_all, input,         output,
                                   input_counts,           output_counts, stream};
  make(*this, [&](ops::Engine& engine) { engine.run(request); });
}

void Group::add_algorithm(const Plan& plan) {
  make(*this, [&](ops::Engine& engine) { engine.add_algorithm(loaded(plan)); });
}

void Group::set_default(Collective collective, std::string_view algorithm, std::size_t min_bytes,
                        std::size_t max_bytes) {
  make(*this, [&](ops::Engine& engine) { engine.set_default(collective, algorithm, min_bytes, max_bytes); });
}

void Group::run(std::string_view algorithm, ConstView input, View output, Reduce op,
                std::optional<Stream> stream) {
  const ops::Request request{
      .input = input, .output = output, .op = op, .stream = stream, .algorithm = algorithm, .custom = true};
  make(*this, [&](ops::Engine& engine) { engine.run(request); });
}

void Group::send(ConstView data, int peer, std::optional<Stream> stream) {
  const Send message{data, peer};
  make(*this, [&](ops::Engine& engine) { engine.exchange("send", {&message, 1}, {}, stream); });
}

void Group::receive(View data, int peer, std::optional<Stream> stream) {
  const Receive message{data, peer};
  make(*this, [&](ops::Engine& engine) { engine.exchange("receive", {}, {&message, 1}, stream); });
}

void Group::send_receive(std::span<const Send> sends, std::span<const Receive> receives,
                         std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) { engine.exchange("send_receive", sends, receives, stream); });
}

}  // namespace peerloom
