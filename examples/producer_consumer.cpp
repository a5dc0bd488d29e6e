// Every rank produces batches for the next rank, and consumes those of the one before, within one kernel.
// The same source runs on CUDA and on SYCL:
//
//   PEERLOOM_BACKEND=sycl peerloom run -n 4 -- example_producer_consumer

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>

#include "peerloom/peerloom.hpp"

constexpr const char* kernels = R"(
#include "peerloom/device/kernel.hpp"

using namespace peerloom::device;

// One rank's window. Its neighbours write all but the sum.
struct Queue {
  u64 sum;
  u64 filled;  // How many batches the producer has put here.
  u64 freed;   // How many of this rank's own the consumer is done with.
  u64 slots[SLOTS][BATCH];
};

PEERLOOM_ENTRY void pass_batches(Peers peers, Queue* queue, int batches) {
  const int next = (peers.rank + 1) % peers.size;
  const int previous = (peers.rank + peers.size - 1) % peers.size;
  u64* const batch = block_storage<u64, BATCH>();
  u64 sum = 0;

  // The producer runs as far ahead of the consumer as the slots allow.
  for (int turn = 0; turn < batches + SLOTS - 1; ++turn) {
    if (turn < batches) {
      for (u32 i = thread_index(); i < BATCH; i += thread_count()) batch[i] = peers.rank + turn + i;
      if (turn >= SLOTS && !block_wait_signal(peers, &queue->freed, Compare::greater, turn - SLOTS)) return;
      block_put_signal(peers, queue->slots[turn % SLOTS], batch, BATCH, &queue->filled, Signal::add, 1, next);
    }
    if (const int due = turn - (SLOTS - 1); due >= 0) {
      if (!block_wait_signal(peers, &queue->filled, Compare::greater, due)) return;
      for (u32 i = thread_index(); i < BATCH; i += thread_count()) sum += queue->slots[due % SLOTS][i];
      block_barrier();
      if (thread_index() == 0) signal(peers, &queue->freed, Signal::set, due + 1, previous);
    }
  }
  atomic_add(peers, &queue->sum, sum, peers.rank);
}
)";

int main() try {
  constexpr int slots = 4;
  constexpr int batch = 1024;
  constexpr int batches = 100;

  auto world = peerloom::Group::from_environment();
  const peerloom::Bundle bundle =
      world.load({.name = "producer_consumer",
                  .text = kernels,
                  .options = {"-DSLOTS=" + std::to_string(slots), "-DBATCH=" + std::to_string(batch)}});
  const auto queue = world.allocate<std::uint64_t>(3 + slots * batch);

  world.launch(bundle.kernel("pass_batches"), {.blocks = 1, .threads = 128},
               {world.peers(queue.window()), queue.local().data(), batches});

  std::array<std::uint64_t, 1> sum{};
  world.copy(sum, queue.local().first(1));
  const int producer = (world.rank() + world.size() - 1) % world.size();
  const std::uint64_t expected =
      std::uint64_t{batches} * batch * (2 * producer + batches - 1 + batch - 1) / 2;
  std::printf("rank %d consumed %d batches of rank %d: %s\n", world.rank(), batches, producer,
              sum[0] == expected ? "right" : "WRONG");
  return sum[0] == expected ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
