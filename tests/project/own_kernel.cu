// A user's program whose kernel their own nvcc or icpx compiles: each rank passes its number to the next.

#ifdef SYCL_LANGUAGE_VERSION
#include <sycl/sycl.hpp>
#endif

#include <array>
#include <cstdint>
#include <cstdio>

#include "peerloom/device/kernel.hpp"
#include "peerloom/peerloom.hpp"

namespace pl = peerloom::device;

PEERLOOM_INLINE void pass_on(const pl::Peers& peers, std::uint64_t* words) {
  const std::uint64_t number = peers.rank;
  pl::block_put_signal(peers, words + 1, &number, 1, words, pl::Signal::set, 1,
                       (peers.rank + 1) % peers.size);
  if (!pl::block_wait_signal(peers, words, pl::Compare::equal, 1)) return;
  pl::atomic_add(peers, words + 2, words[1] + pl::thread_index(), peers.rank);
  if (!pl::barrier(peers)) return;
}

#ifdef SYCL_LANGUAGE_VERSION
constexpr auto backend = peerloom::Backend::sycl;

void launch(peerloom::Stream stream, pl::Peers peers, std::uint64_t* words) {
  static_cast<sycl::queue*>(stream.native)->parallel_for(sycl::nd_range<1>(4, 4), [=](sycl::nd_item<1>) {
    pass_on(peers, words);
  });
}
#else
constexpr auto backend = peerloom::Backend::cuda;

PEERLOOM_ENTRY void kernel(pl::Peers peers, std::uint64_t* words) { pass_on(peers, words); }

void launch(peerloom::Stream stream, pl::Peers peers, std::uint64_t* words) {
  kernel<<<1, 4, 0, static_cast<cudaStream_t>(stream.native)>>>(peers, words);
}
#endif

int main() {
  if (peerloom::Device::count(backend) == 0) return std::puts("no device") < 0;
  auto world = peerloom::Group::from_environment({.backend = backend, .device = 0});
  const auto words = world.allocate<std::uint64_t>(3);
  launch(world.stream(), world.peers(words.window()), words.local().data());
  world.synchronize(world.stream());
  std::array<std::uint64_t, 3> seen{};
  world.copy(seen, words.local());
  std::printf("%d:%d\n", world.rank(), static_cast<int>(seen[2]));
}
