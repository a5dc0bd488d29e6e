#include "ops/halo.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "execute/executor.hpp"
#include "ops/arguments.hpp"

namespace peerloom::ops {
namespace {

using plan::halo::Grid;
using plan::halo::most_axes;

/// What all ranks must agree on.
struct Terms {
  std::array<HaloAxis, most_axes> axes{};
  std::size_t count = 0;
  bool corners = true;

  std::string describe() const { return plan::halo::describe(std::span(axes).first(count), corners); }
  bool operator==(const Terms&) const = default;
};

/// Collective. All ranks throw if any has given a bad grid, or one that is not rank 0's.
Grid agree_on_grid(Engine& engine, std::span<const HaloAxis> axes, const HaloOptions& options) {
  const Turn turn = engine.take_turn();
  group::Member& member = engine.member();
  const group::Call call{.kind = group::Call::Kind::make_halo};
  const auto make = [&] { return Grid(axes, options.corners, member.rank(), member.size()); };
  member.agree(call, group::attempt(member.rank(), [&] {
                 make();
                 if (options.max_blocks.value_or(1) < 1)
                   refuse("Halo", fmt::format("max_blocks must be 1 or more, not {}", *options.max_blocks));
               }));
  Terms own{.count = axes.size(), .corners = options.corners};
  std::ranges::copy(axes, own.axes.begin());
  member.expect_alike(call, own, [](const Terms& first, std::size_t rank, const Terms& other) {
    return fmt::format("rank 0 makes a Halo of ({}), but rank {} one of ({})", first.describe(), rank,
                       other.describe());
  });
  return make();
}

}  // namespace

Halo::Halo(Engine& engine, std::span<const HaloAxis> axes, const HaloOptions& options)
    : engine_(engine), grid_(agree_on_grid(engine, axes, options)) {
  const Turn turn = engine.take_turn();
  execute::Station* const station = engine.executor().station();
  runner_ = station != nullptr ? execute::make_device_halo(*station, engine.heap(), grid_, options.max_blocks)
                               : execute::make_cpu_halo(engine.member(), engine.heap(), grid_);
}

Halo::Known& Halo::schedule_for(Operation operation, std::span<const Tensor> tensors) {
  const auto found = std::ranges::find_if(
      known_, [&](const Known& known) { return known.schedule.serves(operation, tensors); });
  if (found != known_.end()) {
    known_.splice(known_.begin(), known_, found);
  } else {
    known_.push_front({plan::halo::make_schedule(grid_, operation, tensors), ++schedules_made_});
    if (known_.size() > execute::most_halo_schedules) known_.pop_back();
  }
  return known_.front();
}

void Halo::take_addresses(const plan::halo::Schedule& schedule, std::span<const Tensor> tensors,
                          std::optional<Stream> stream) {
  const std::string_view call = name_of_call(schedule.operation);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    work_.tensors.at(i) = static_cast<std::byte*>(tensor.data);
    if (schedule.reaches[i].bytes == 0) continue;
    check_view(call, "tensor", {tensor.data, 1, tensor.type});
    engine_.executor().check_reach("tensor", tensor.data, stream);
    for (std::size_t other = 0; other < i; ++other) {
      // One tensor may be sent both ways.
      const bool both_sent = schedule.operation == Operation::edges && i % 4 < 2 && other % 4 < 2;
      if (tensors[other].data == tensor.data && schedule.reaches[other].bytes != 0 && !both_sent)
        refuse(call, fmt::format("tensors {} and {} of the call are the same memory", other + 1, i + 1));
    }
  }
}

void Halo::run(Operation operation, std::span<const Tensor> tensors, bool finishes,
               std::optional<Stream> stream) {
  const Turn turn = engine_.take_turn();
  const std::string_view call = name_of_call(operation);
  if (open_) refuse(call, "an exchange has been started on this Halo: finish it first");
  if (tensors.empty() || tensors.size() > max_halo_tensors)
    refuse(call, fmt::format("a call takes 1 to {} tensors, not {}", max_halo_tensors, tensors.size()));
  Known& known = schedule_for(operation, tensors);
  take_addresses(known.schedule, tensors, stream);
  work_.schedule = &known.schedule;
  work_.schedule_id = known.id;
  work_.is_new = !std::exchange(known.has_run, true);
  runner_->run(work_, finishes ? execute::HaloPart::whole : execute::HaloPart::start, stream);
  open_ = !finishes;
}

void Halo::run(std::span<const Edges> edges, bool finishes, std::optional<Stream> stream) {
  if (edges.size() != grid_.axes().size()) {
    refuse(name_of_call(Operation::edges), fmt::format("the grid has {} axes, but edges are given for {}",
                                                       grid_.axes().size(), edges.size()));
  }
  std::array<Tensor, 4 * most_axes> tensors;
  std::size_t count = 0;
  for (const Edges& axis : edges) {
    for (const Tensor* member :
         {&axis.send_before, &axis.send_after, &axis.receive_before, &axis.receive_after})
      tensors.at(count++) = *member;
  }
  run(Operation::edges, std::span(tensors).first(count), finishes, stream);
}

void Halo::finish(std::optional<Stream> stream) {
  const Turn turn = engine_.take_turn();
  if (!open_) refuse("Halo::finish", "no exchange has been started");
  runner_->run(work_, execute::HaloPart::finish, stream);
  open_ = false;
}

}  // namespace peerloom::ops
