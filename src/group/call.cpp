#include "group/call.hpp"

#include <fmt/format.h>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"

namespace peerloom::group {
namespace {

/// For two calls that differ in nothing else.
std::string describe_algorithm(const Call& call, const Call& other) {
  const auto catalog = algorithms::catalog();
  if (call.algorithm >= catalog.size() || other.algorithm >= catalog.size()) return {};
  const algorithms::Algorithm& algorithm = catalog[call.algorithm];
  if (algorithm.needs_symmetric == catalog[other.algorithm].needs_symmetric) {
    return fmt::format(" by {}", algorithm.name);
  }
  return fmt::format(" by {}, for {} buffers", algorithm.name,
                     algorithm.needs_symmetric ? "symmetric" : "plain");
}

}  // namespace

std::string describe(const Call& call) {
  switch (call.kind) {
    case Call::Kind::collective:
      return fmt::format("{}(count {}, {}{}{})", name_of(call.collective), call.count, name_of(call.type),
                         reduces(call.collective) ? ", " : "",
                         reduces(call.collective) ? name_of(call.op) : "");
    case Call::Kind::barrier: return "barrier()";
    case Call::Kind::start: return "start-up";
    case Call::Kind::meet: return "a meeting on the host";
    case Call::Kind::allocate: return fmt::format("allocate({} bytes)", call.count);
    case Call::Kind::rendezvous: return fmt::format("rendezvous({} bytes)", call.count);
    case Call::Kind::split: return "split()";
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
