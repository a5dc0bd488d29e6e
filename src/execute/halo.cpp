#include "execute/halo.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace peerloom::execute {

group::Location HaloWork::locate(const group::SymmetricHeap& heap, std::size_t tensor) const {
  const Reach& reach = schedule->reaches[tensor];
  group::Location location = heap.find(tensors.at(tensor) - reach.below, reach.bytes);
  location.offset += reach.below;
  return location;
}

void log_paths(const group::Member& member, const plan::halo::Schedule& schedule,
               const std::function<std::string_view(std::size_t)>& path) {
  using Kind = plan::halo::Step::Kind;
  if (member.settings().log < LogLevel::info) return;
  for (std::size_t position = 0; position < schedule.steps.size(); ++position) {
    const plan::halo::Step& step = schedule.steps[position];
    const auto& side = step.kind == Kind::clear ? step.in : step.out;
    if (!side || side->bytes == 0) continue;
    const Tensor& tensor = schedule.shapes[side->tensor];
    const std::string way = step.kind == Kind::clear ? "set to zero"
                            : step.kind == Kind::local
                                ? "copied within the rank"
                                : fmt::format("to rank {} {}", side->link.peer, path(position));
    log(member.settings().log, LogLevel::info, member.rank(),
        fmt::format("{} of {} {}: {} in runs of {}, {}", name_of_call(schedule.operation),
                    name_of(tensor.type), describe(tensor.shape), format_bytes(side->bytes),
                    format_bytes(side->face.extents[0]), way));
  }
}

}  // namespace peerloom::execute
