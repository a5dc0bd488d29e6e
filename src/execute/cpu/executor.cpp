#include "execute/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "backend/cpu/device.hpp"
#include "base/text.hpp"
#include "execute/cpu/channels.hpp"
#include "execute/cpu/routine.hpp"
#include "group/transport/transport.hpp"
#include "group/wait.hpp"

namespace peerloom::execute {
namespace {

using cpu::Arena;

/// The calling thread does the work, so there is no stream and nothing is ever pending.
class CpuExecutor final : public Executor {
 public:
  CpuExecutor(group::Member& member, group::SymmetricHeap& heap)
      : member_(member), heap_(heap), channels_(member, heap) {
    const std::size_t staging_bytes = member.settings().staging_bytes.value_or(0);
    arenas_.emplace_back(member, heap,
                         Arena::Size{.scratch_bytes = round_down(staging_bytes / 2, piece_unit)},
                         group::Call::Kind::start);
  }

  std::unique_ptr<Routine> prepare(const plan::Plan& plan, const group::Call& call) override {
    return cpu::make_routine(member_, arena_for(plan), plan, call);
  }
  std::unique_ptr<Routine> prepare(const UnevenPlans& plans, const group::Call& call) override {
    return cpu::make_routine(member_, arena_for(plans.staged), plans, call);
  }
  void admit(const plan::Plan& plan) override { arena_for(plan); }

  void exchange(std::span<const Message> messages, std::optional<Stream> /*stream*/) override {
    channels_.exchange(messages);
  }

  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> /*stream*/) override {
    backend::cpu::host().copy(to, from, bytes, {});
  }

  void transfer(const Transfer& transfer, std::optional<Stream> stream) override {
    if (member_.is_remote(transfer.peer)) return transfer_far(transfer);
    copy(transfer.to, transfer.from, transfer.bytes, stream);
    if (transfer.word == nullptr) return;
    // Both pair with the load in `wait`.
    const std::atomic_ref word(*transfer.word);
    if (transfer.op == Signal::set) {
      word.store(transfer.value, std::memory_order_release);
    } else {
      word.fetch_add(transfer.value, std::memory_order_release);
    }
    member_.nudge(transfer.peer);
  }

  void wait(const Condition& condition, std::optional<Stream> /*stream*/) override {
    const std::atomic_ref word(*const_cast<std::uint64_t*>(condition.word));
    const group::Awaited awaited{
        .kind = group::Awaited::Kind::signal, .compare = condition.compare, .value = condition.value};
    group::await(member_, awaited, [&] { return condition.holds_for(word.load(std::memory_order_acquire)); });
  }

  void check_reach(const char* /*what*/, const void* /*address*/, std::optional<Stream> /*stream*/) override {
  }
  bool idle() override { return true; }
  void drain() override {}
  void poll() override {}
  void tend() override {}
  void skip_to_call(std::uint32_t number) override { member_.skip_to_call(number); }

 private:
  void transfer_far(const Transfer& transfer) {
    if (transfer.bytes == 0 && transfer.word == nullptr) return;
    group::Transport& transport = *heap_.transport();
    const group::FarUpdate update{transfer.word, transfer.value, transfer.op};
    const bool done =
        transfer.fetches
            ? transport.get({static_cast<std::byte*>(transfer.to), transfer.bytes}, transfer.from)
            : transport.put({.to = transfer.to,
                             .data = {static_cast<const std::byte*>(transfer.from), transfer.bytes},
                             .updates = {&update, transfer.word != nullptr ? 1U : 0U},
                             .confirmed = true});
    if (!done) member_.check();
  }

  /// Collective if the plan has more flags or chunks than any before, and so needs a larger arena.
  const Arena& arena_for(const plan::Plan& plan) {
    const Arena::Size need = Arena::Size::of(plan);
    for (const Arena& arena : arenas_) {
      if (arena.size().covers(need)) return arena;
    }
    constexpr std::size_t most_bytes = std::size_t{4} << 20;
    if (need.bytes() > most_bytes) {
      throw InvalidArgument(
          fmt::format("the plan's flags and chunks take {} a rank, and the CPU has room for {}",
                      format_bytes(need.bytes()), format_bytes(most_bytes)));
    }
    // With room for longer pieces, and so that few are ever made.
    const Arena::Size& last = arenas_.back().size();
    const auto grown = [&](std::size_t Arena::Size::*part) {
      return need.*part > last.*part ? 2 * need.*part : last.*part;
    };
    return arenas_.emplace_back(member_, heap_,
                                Arena::Size{grown(&Arena::Size::flags), grown(&Arena::Size::packets),
                                            grown(&Arena::Size::scratch_bytes)},
                                group::Call::Kind::meet);
  }

  group::Member& member_;
  group::SymmetricHeap& heap_;
  std::list<Arena> arenas_;
  cpu::Channels channels_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(group::Member& member, group::SymmetricHeap& heap) {
  return std::make_unique<CpuExecutor>(member, heap);
}

}  // namespace peerloom::execute
