#include "group/call.hpp"

#include <fmt/format.h>

#include "algorithms/catalog.hpp"
#include "base/activation.hpp"

namespace peerloom::group {
namespace {

/// For two calls that differ in nothing else.
std::string describe_algorithm(const Call& call, const Call& other) {
  if (call.algorithm >= first_tuned_algorithm) {
    return fmt::format(" by tuned plan {}, chosen by whether its buffers are symmetric and in place",
                       call.algorithm - first_tuned_algorithm + 1);
  }
  if (const auto added = AddedAlgorithm::of(call.algorithm)) {
    return fmt::format(
        " by the algorithm that was added as number {}{}", added->position + 1,
        added->staged ? ", staged since a buffer is plain or the call is not in its mode" : "");
  }
  const auto catalog = algorithms::catalog();
  const algorithms::Algorithm& algorithm = catalog[call.algorithm];
  if (other.algorithm >= catalog.size() ||
      algorithm.needs_symmetric == catalog[other.algorithm].needs_symmetric) {
    return fmt::format(" by {}", algorithm.name);
  }
  const bool apart = !catalog[other.algorithm].in_place;
  return fmt::format(" by {}, for {} buffers{}", algorithm.name,
                     algorithm.needs_symmetric ? "symmetric" : "plain", apart ? " or in place" : "");
}

std::string describe_collective(const Call& call) {
  std::string text = fmt::format("{}(count {}, {}", name_of(call.collective), call.count, name_of(call.type));
  if (reduces(call.collective)) {
    text += fmt::format(", {}{}", call.kind == Call::Kind::scaled ? "pre-multiplied " : "", name_of(call.op));
  }
  return text + (is_rooted(call.collective) ? fmt::format(", root {})", call.root) : ")");
}

std::string describe_fused(const Call& call) {
  const auto activation = static_cast<Activation>(call.root);
  return fmt::format("{}({} rows of {}, {}{})", fused_name(call), call.count >> 32, call.count & 0xffffffff,
                     name_of(call.type),
                     activation == Activation::none ? "" : fmt::format(", {}", name_of(activation)));
}

}  // namespace

std::string_view fused_name(const Call& call) {
  if (call.kind == Call::Kind::rms_norm) return "all_reduce_rms_norm";
  if (call.collective == Collective::all_gather) return "all_gather_matmul";
  return call.collective == Collective::all_reduce ? "matmul_all_reduce" : "matmul_reduce_scatter";
}

std::optional<AddedAlgorithm> AddedAlgorithm::of(std::uint16_t number) {
  if (number < algorithms::catalog().size() || number >= first_tuned_algorithm) return std::nullopt;
  const std::size_t past = number - algorithms::catalog().size();
  return AddedAlgorithm{past / 2, past % 2 != 0};
}

std::uint16_t AddedAlgorithm::number() const {
  return static_cast<std::uint16_t>(algorithms::catalog().size() + 2 * position + (staged ? 1 : 0));
}

std::string describe(const Call& call) {
  const std::string_view type = name_of(call.type);
  switch (call.kind) {
    case Call::Kind::collective:
    case Call::Kind::scaled: return describe_collective(call);
    case Call::Kind::uneven: return fmt::format("{}_v({})", name_of(call.collective), type);
    case Call::Kind::custom: return fmt::format("run(count {}, {}, {})", call.count, type, name_of(call.op));
    case Call::Kind::barrier: return "barrier()";
    case Call::Kind::start: return "start-up";
    case Call::Kind::meet: return "a meeting on the host";
    case Call::Kind::allocate: return fmt::format("allocate({} bytes)", call.count);
    case Call::Kind::rendezvous: return fmt::format("rendezvous({} bytes)", call.count);
    case Call::Kind::split: return "split()";
    case Call::Kind::add_algorithm: return "add_algorithm()";
    case Call::Kind::set_default: return "set_default()";
    case Call::Kind::load: return "load()";
    case Call::Kind::peer_pool: return "PeerPool()";
    case Call::Kind::make_halo: return "Halo()";
    case Call::Kind::matmul:
    case Call::Kind::rms_norm: return describe_fused(call);
    case Call::Kind::signal: return "a wait for a signal";
    case Call::Kind::shrink: return "shrink()";
    case Call::Kind::halo: return "a halo exchange";
    case Call::Kind::send: return fmt::format("send(count {}, {}, to rank {})", call.count, type, call.root);
    case Call::Kind::receive:
      return fmt::format("receive(count {}, {}, from {})", call.count, type,
                         call.root == Call::any_rank ? "any rank" : fmt::format("rank {}", call.root));
    case Call::Kind::none: break;
  }
  return "another call";
}

std::string describe_mismatch(int rank, const Call& call, int peer, const Call& peers_call) {
  const auto side = [](int caller, const Call& own, const Call& other) {
    const std::string text = describe(own);
    return fmt::format("rank {} called {}{}", caller, text,
                       text == describe(other) ? describe_algorithm(own, other) : "");
  };
  const std::string mine = side(rank, call, peers_call);
  const std::string theirs = side(peer, peers_call, call);
  return fmt::format("ranks disagree: {}, but {}", rank < peer ? mine : theirs, rank < peer ? theirs : mine);
}

}  // namespace peerloom::group
