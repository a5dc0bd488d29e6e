#include "plan/verifier/wiring.hpp"

#include <fmt/core.h>

#include <optional>

#include "plan/chunks.hpp"

namespace peerloom::plan::verifier {
namespace {

struct FlagUsers {
  std::optional<StepId> signal;
  std::optional<StepId> wait;
};

/// A flag's key in a `ChunkMap`: its waiting rank and its number.
Chunk key_of(StepId id, const Step& step, const Flag& flag) {
  return {.rank = step.kind == Step::Kind::wait ? id.rank : flag.peer, .index = flag.index};
}

ChunkMap<FlagUsers> find_flag_users(const Plan& plan, Findings& findings) {
  ChunkMap<FlagUsers> users(plan.ranks());
  for_each_step(plan, [&](StepId id, const Step& step) {
    for (const Flag& flag : step.flags) {
      const Chunk key = key_of(id, step, flag);
      std::optional<StepId>& user = step.kind == Step::Kind::wait ? users[key].wait : users[key].signal;
      if (user) {
        findings.add(
            Kind::unbalanced, id,
            fmt::format("uses flag {} of rank {}, and so does {}; a flag has one signal and one wait",
                        key.index, key.rank, findings.name(*user)),
            user);
      }
      user = id;
    }
  });
  return users;
}

}  // namespace

Wiring::Wiring(const Plan& plan, Findings& findings) : plan_(plan), awaited_(plan) {
  join_flags(findings);
  join_packets(findings);
}

void Wiring::join_flags(Findings& findings) {
  ChunkMap<FlagUsers> users = find_flag_users(plan_, findings);
  for_each_step(plan_, [&](StepId id, const Step& user) {
    for (const Flag& flag : user.flags) {
      const auto& [signal, wait] = users[key_of(id, user, flag)];
      if (user.kind == Step::Kind::wait) {
        join_flag(id, flag, signal, findings);
      } else if (!wait) {
        findings.add(Kind::unbalanced, id,
                     fmt::format("sets flag {} of rank {}, which no step waits for", flag.index, flag.peer));
      }
    }
  });
}

void Wiring::join_flag(StepId wait, const Flag& flag, std::optional<StepId> signal, Findings& findings) {
  if (!signal) {
    findings.add(Kind::deadlock, wait,
                 fmt::format("waits for flag {} from rank {}, which no step sets", flag.index, flag.peer));
  } else if (flag.peer != signal->rank) {
    findings.add(Kind::unbalanced, wait,
                 fmt::format("expects flag {} from rank {}, but {} sets it", flag.index, flag.peer,
                             findings.name(*signal)),
                 signal);
  } else if (step(wait).distance != step(*signal).distance) {
    findings.add(Kind::unbalanced, wait,
                 fmt::format("waits for flag {} at distance {}, but {} sets it at distance {}", flag.index,
                             step(wait).distance, findings.name(*signal), step(*signal).distance),
                 signal);
  } else {
    awaited_[wait].push_back(*signal);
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
                                 findings.name(*other)),
                     other);
      }
      writers[chunk] = id;
    }
  });
  for_each_step(plan_, [&](StepId id, const Step& reader) {
    for (const Chunk& chunk : reader.sources) {
      if (chunk.buffer != Buffer::packets) continue;
      if (const auto writer = writers[chunk]) {
        awaited_[id].push_back(*writer);
      } else {
        findings.add(Kind::deadlock, id, fmt::format("waits for {}, which no step writes", describe(chunk)));
      }
    }
  });
}

}  // namespace peerloom::plan::verifier
