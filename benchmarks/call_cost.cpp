// What an all-reduce of 16 bytes costs a group of one rank on the CPU, in C++ and through the NCCL layer.
// With no peer to wait for, the difference is the layer's own. It prints nanoseconds, as JSON.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "../nccl/abi.hpp"
#include "peerloom/group.hpp"

namespace {

template <class Call>
double nanoseconds_of(const Call& call) {
  constexpr int calls = 20'000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
}

}  // namespace

int main() {
  using namespace peerloom::nccl;
  ::setenv("PEERLOOM_BACKEND", "cpu", 1);
  peerloom::Group group = peerloom::Group::from_id(peerloom::Id::create(), 0, 1);
  Comm comm = nullptr;
  if (ncclCommInitAll(&comm, 1, nullptr) != Result::success) return 1;

  std::array<float, 4> data{};
  std::array<double, 31> direct{};
  std::array<double, 31> layered{};
  bool failed = false;
  for (std::size_t round = 0; round < direct.size(); ++round) {
    direct[round] = nanoseconds_of([&] { group.all_reduce(data, data); });
    layered[round] = nanoseconds_of([&] {
      failed |= ncclAllReduce(data.data(), data.data(), data.size(), Type::float32, Op::sum, comm, nullptr) !=
                Result::success;
    });
  }
  std::ranges::sort(direct);
  std::ranges::sort(layered);
  std::printf("{\"cpp_ns\": %.1f, \"nccl_ns\": %.1f}\n", direct[direct.size() / 2],
              layered[layered.size() / 2]);
  return failed ? 1 : 0;
}
