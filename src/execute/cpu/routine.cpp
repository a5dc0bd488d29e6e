#include "execute/cpu/routine.hpp"

#include "execute/cpu/interpreter.hpp"
#include "group/diagnosis.hpp"

namespace peerloom::execute::cpu {
namespace {

/// All blocks have one length.
struct EvenLayout {
  std::size_t block_bytes;
  std::size_t chunk_bytes;

  std::size_t start(const Operand& chunk) const {
    return chunk.block * block_bytes + chunk.index * chunk_bytes;
  }
  std::size_t length(const Operand& chunk) const {
    return std::min(block_bytes - std::min(block_bytes, chunk.index * chunk_bytes), chunk_bytes);
  }
};

/// A peer's output is known by this rank's block of it.
struct UnevenLayout {
  const Blocks& blocks;
  int rank;

  std::size_t start(const Operand& chunk) const {
    if (chunk.rank != rank) return 0;
    return (chunk.buffer == plan::Buffer::input ? blocks.input : blocks.output)[chunk.block];
  }
  std::size_t length(const Operand& chunk) const {
    return chunk.rank == rank ? blocks.to(chunk.block) : blocks.from(index_of(chunk.rank));
  }
};

/// Calls `visit` for each other rank, from this one round.
template <class Visit>
void for_each_peer(const group::Member& member, Visit&& visit) {
  for (int step = 1; step < member.size(); ++step) visit((member.rank() + step) % member.size());
}

/// Sends and awaits only the headers that the plan's own signals and packets do not stand in for.
class EvenRoutine final : public Routine {
 public:
  EvenRoutine(group::Member& member, const Arena& arena, const plan::Plan& plan, const group::Call& call)
      : frame_(member, arena), steps_(frame_, plan, call) {}

  [[gnu::flatten]] void run(const Work& work) override {
    const Cut& cut = steps_.cut_for(work.block_bytes);
    for (std::size_t call = 0; call < cut.calls; ++call) {
      frame_.begin(work);
      for (const int peer : steps_.listing().greeted) frame_.greet(peer, work, [](Greeting&) {});
      steps_.run({cut.block_bytes, cut.chunk_bytes}, call * cut.span());
      for (const int peer : steps_.listing().unheard) frame_.hear(peer);
    }
  }

 private:
  Frame frame_;
  Interpreter<EvenLayout> steps_;
};

/// The rank that reduces applies every factor, so that the products are not rounded on their way to it.
class ScaledRoutine final : public Routine {
 public:
  ScaledRoutine(group::Member& member, const Arena& arena, const plan::Plan& plan, const group::Call& call)
      : frame_(member, arena), steps_(frame_, plan, call) {
    factors_.at(index_of(member.size())) = backend::cpu::factor_bits(call.type, std::int64_t{1});
  }

  void run(const Work& work) override {
    const std::uint64_t own = work.factor_at != nullptr
                                  ? backend::cpu::factor_bits_at(work.call.type, work.factor_at)
                                  : work.factor;
    factors_[index_of(frame_.rank())] = own;
    const Cut& cut = steps_.cut_for(work.block_bytes);
    for (std::size_t call = 0; call < cut.calls; ++call) {
      frame_.begin(work);
      for_each_peer(frame_.member(), [&](int peer) {
        frame_.greet(peer, work, [&](Greeting& greeting) { greeting.factor = own; });
      });
      for_each_peer(frame_.member(), [&](int peer) { factors_[index_of(peer)] = frame_.hear(peer).factor; });
      steps_.run({cut.block_bytes, cut.chunk_bytes}, call * cut.span(), factors_.data());
    }
  }

 private:
  Frame frame_;
  Interpreter<EvenLayout> steps_;
  std::array<std::uint64_t, max_ranks + 1> factors_{};
};

class UnevenRoutine final : public Routine {
 public:
  UnevenRoutine(group::Member& member, const Arena& arena, const UnevenPlans& plans, const group::Call& call)
      : frame_(member, arena), staged_(frame_, plans.staged, call), direct_(frame_, plans.direct, call) {}

  void run(const Work& work) override {
    const Blocks& blocks = *work.blocks;
    std::size_t longest = blocks.longest();
    bool needs_staging = blocks.needs_staging;
    frame_.begin(work);
    for_each_peer(frame_.member(), [&](int peer) {
      frame_.greet(peer, work, [&](Greeting& greeting) {
        if (work.output_at) greeting.output += blocks.output[index_of(peer)];
        greeting.sent_bytes = blocks.to(index_of(peer));
        greeting.expected_bytes = blocks.from(index_of(peer));
        greeting.longest = longest;
        greeting.needs_staging = needs_staging;
      });
    });
    for_each_peer(frame_.member(), [&](int peer) {
      const Greeting& greeting = frame_.hear(peer);
      compare(work.call, {peer, greeting.sent_bytes}, {frame_.rank(), blocks.from(index_of(peer))});
      compare(work.call, {frame_.rank(), blocks.to(index_of(peer))}, {peer, greeting.expected_bytes});
      longest = std::max(longest, greeting.longest);
      needs_staging = needs_staging || greeting.needs_staging;
    });
    Interpreter<UnevenLayout>& steps = needs_staging ? staged_ : direct_;
    steps.cut_for(longest);
    steps.run({blocks, frame_.rank()}, 0);
  }

 private:
  void compare(const group::Call& call, group::BlockEnd sender, group::BlockEnd receiver) const {
    if (sender.bytes != receiver.bytes)
      frame_.member().fail_and_raise(counts_disagree(call, sender, receiver));
  }

  Frame frame_;
  Interpreter<UnevenLayout> staged_;
  Interpreter<UnevenLayout> direct_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(group::Member& member, const Arena& arena, const plan::Plan& plan,
                                      const group::Call& call) {
  if (call.kind == group::Call::Kind::scaled)
    return std::make_unique<ScaledRoutine>(member, arena, plan, call);
  return std::make_unique<EvenRoutine>(member, arena, plan, call);
}

std::unique_ptr<Routine> make_routine(group::Member& member, const Arena& arena, const UnevenPlans& plans,
                                      const group::Call& call) {
  return std::make_unique<UnevenRoutine>(member, arena, plans, call);
}

}  // namespace peerloom::execute::cpu
