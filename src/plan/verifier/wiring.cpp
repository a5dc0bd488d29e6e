#include "plan/verifier/wiring.hpp"

#include <fmt/core.h>

#include <optional>

#include "plan/chunks.hpp"

namespace peerloom::plan::verifier {
namespace {

struct FlagUsers {
  std::optional<StepId> signal;
  std::optional<StepId> wait;
  /// The rank that the wait expects the signal from.
  int sender = 0;
};

/// By waiting rank, then by flag.
std::vector<FlagUsers> find_flag_users(const Plan& plan, Findings& findings) {
  std::vector<FlagUsers> users(plan.ranks() * plan.flags);
  for_each_step(plan, [&](StepId id, const Step& step) {
    const bool waits = step.kind == Step::Kind::wait;
    for (const Flag& flag : step.flags) {
      const int owner = waits ? id.rank : flag.peer;
      FlagUsers& known = users[owner * plan.flags + flag.index];
      std::optional<StepId>& user = waits ? known.wait : known.signal;
      if (user) {
        findings.add(
            Kind::unbalanced, id,
            fmt::format("uses flag {} of rank {}, and so does {}; a flag has one signal and one wait",
                        flag.index, owner, findings.name(*user)));
      }
      user = id;
      if (waits) known.sender = flag.peer;
    }
  });
  return users;
}

}  // namespace

Wiring::Wiring(const Plan& plan, Findings& findings) : plan_(plan) {
  for (const auto& steps : plan.steps) awaited_.emplace_back(steps.size());
  join_flags(findings);
  join_packets(findings);
}

void Wiring::join_flags(Findings& findings) {
  const std::vector<FlagUsers> users = find_flag_users(plan_, findings);
  for (int i = 0; i < std::ssize(users); ++i) {
    const auto& [signal, wait, sender] = users[i];
    const int flag = i % plan_.flags;
    if (!signal && !wait) continue;
    if (!wait) {
      findings.add(Kind::unbalanced, *signal,
                   fmt::format("sets flag {} of rank {}, which no step waits for", flag, i / plan_.flags));
    } else if (!signal) {
      findings.add(Kind::deadlock, *wait, fmt::format("waits for flag {}, which no step sets", flag));
    } else if (sender != signal->rank) {
      findings.add(
          Kind::unbalanced, *wait,
          fmt::format("expects flag {} from rank {}, but {} sets it", flag, sender, findings.name(*signal)));
    } else if (step(*wait).distance != step(*signal).distance) {
      findings.add(Kind::unbalanced, *wait,
                   fmt::format("waits for flag {} at distance {}, but {} sets it at distance {}", flag,
                               step(*wait).distance, findings.name(*signal), step(*signal).distance));
    } else {
      awaited_[wait->rank][wait->index].push_back(*signal);
    }
  }
}

void Wiring::join_packets(Findings& findings) {
  ChunkMap<std::optional<StepId>> writers(plan_.ranks());
  for_each_step(plan_, [&](StepId id, const Step& writer) {
    for (const Chunk& chunk : writer.destinations) {
      if (chunk.buffer != Buffer::packets) continue;
      if (const auto other = writers[chunk]) {
        findings.add(Kind::race, id,
                     fmt::format("writes {}, and so does {}; a packet chunk is written once", describe(chunk),
                                 findings.name(*other)));
      }
      writers[chunk] = id;
    }
  });
  for_each_step(plan_, [&](StepId id, const Step& reader) {
    for (const Chunk& chunk : reader.sources) {
      if (chunk.buffer != Buffer::packets) continue;
      if (const auto writer = writers[chunk]) {
        awaited_[id.rank][id.index].push_back(*writer);
      } else {
        findings.add(Kind::deadlock, id, fmt::format("waits for {}, which no step writes", describe(chunk)));
      }
    }
  });
}

}  // namespace peerloom::plan::verifier
