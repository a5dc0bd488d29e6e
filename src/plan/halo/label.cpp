#include "plan/halo/label.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "base/names.hpp"

namespace peerloom::plan::halo {
namespace {

std::string describe(int rank, const Label& label) {
  const auto shape = std::span(label.shape).first(std::min<std::size_t>(label.axes, max_dimensions));
  std::string text = fmt::format("rank {} called {} on {} [{}]", rank, name_of_call(label.operation),
                                 name_of(label.type), fmt::join(shape, ", "));
  if (label.operands > 1) text += fmt::format(" (tensor {} of {})", label.operand + 1, label.operands);
  return text;
}

std::vector<unsigned> axes_in_order(const Label& label) {
  std::vector<unsigned> axes;
  for (std::uint32_t rest = label.order; rest != 0; rest /= 16) axes.insert(axes.begin(), rest % 16 - 1);
  return axes;
}

std::string reason_for(int rank, const Label& label, int peer, const Label& peers_label) {
  if (label.narrow != 0 || peers_label.narrow != 0) {
    const bool own = label.narrow != 0;
    return fmt::format("along axis {}, the halo of rank {} is wider than the interior of rank {}",
                       (own ? label.narrow : peers_label.narrow) - 1, own ? peer : rank, own ? rank : peer);
  }
  const std::vector<unsigned> own = axes_in_order(label);
  const std::vector<unsigned> peers = axes_in_order(peers_label);
  if (own != peers && std::ranges::is_permutation(own, peers)) {
    return fmt::format("neighbours need one layout, but the face's axes lie in memory as ({}) and as ({})",
                       fmt::join(own, ", "), fmt::join(peers, ", "));
  }
  return "neighbours need the same call, types and faces";
}

}  // namespace

std::string_view name_of_call(Operation operation) {
  if (operation == Operation::edges) return "Halo::exchange_edges";
  return operation == Operation::adjoint ? "Halo::adjoint" : "Halo::exchange";
}

Label::Words Label::words() const { return std::bit_cast<Words>(*this); }

std::string describe_mismatch(int rank, const Label& label, int peer, const Label& peers_label) {
  const bool first = rank < peer;
  const Label& lower = first ? label : peers_label;
  const Label& higher = first ? peers_label : label;
  const auto [low, high] = std::minmax(rank, peer);
  return fmt::format("ranks disagree: {}, but {}: {}", describe(low, lower), describe(high, higher),
                     reason_for(low, lower, high, higher));
}

}  // namespace peerloom::plan::halo
