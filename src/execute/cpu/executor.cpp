#include "execute/executor.hpp"

#include <atomic>

#include "backend/cpu/device.hpp"
#include "execute/cpu/routine.hpp"
#include "group/wait.hpp"

namespace peerloom::execute {
namespace {

/// The calling thread does the work, so there is no stream and nothing is ever pending.
class CpuExecutor final : public Executor {
 public:
  CpuExecutor(group::Member& member, group::SymmetricHeap& heap)
      : member_(member), arena_(heap, member.settings().staging_bytes.value_or(0)) {}

  std::unique_ptr<Routine> prepare(const plan::Plan& plan, const group::Call& call) override {
    return cpu::make_routine(member_, arena_, plan, call);
  }

  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> /*stream*/) override {
    backend::cpu::host().copy(to, from, bytes, {});
  }

  void transfer(const Transfer& transfer, std::optional<Stream> stream) override {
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
  group::Member& member_;
  cpu::Arena arena_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(group::Member& member, group::SymmetricHeap& heap) {
  return std::make_unique<CpuExecutor>(member, heap);
}

}  // namespace peerloom::execute
