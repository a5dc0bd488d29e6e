#include "nccl/ranks.hpp"

#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "peerloom/group.hpp"

namespace peerloom::nccl::test {

void* stream_number(int number) {
  if (backend == Backend::cpu) return nullptr;
  static std::mutex mutex;
  static auto& owners = *new std::map<int, Group>;
  const std::scoped_lock lock(mutex);
  if (!owners.contains(number))
    owners.emplace(number, Group::from_id(Id::create(), 0, 1, {.backend = backend, .device = 0}));
  return owners.at(number).stream().native;
}

void Nccl::SetUp() {
  backend = GetParam();
  if (Device::count(backend) == 0) GTEST_SKIP() << "there is no CUDA device";
  ::setenv("PEERLOOM_BACKEND", backend == Backend::cpu ? "cpu" : "cuda", 1);
  ::setenv("PEERLOOM_LOG", "off", 0);
  ::setenv("PEERLOOM_TIMEOUT", "60", 0);
  for (int number = 0; number < 4; ++number) stream_number(number);
}

std::vector<Rank> Nccl::init_all(int size) {
  std::vector<Comm> comms(size);
  EXPECT_EQ(ncclCommInitAll(comms.data(), size, std::vector<int>(size).data()), ok)
      << ncclGetLastError(nullptr);
  std::vector<Rank> ranks(size);
  for (int rank = 0; rank < size; ++rank) ranks[rank] = {rank, comms[rank], stream_number(rank)};
  return ranks;
}

void Nccl::run(int size, const std::function<void(const Rank&)>& body) {
  Id id;
  ASSERT_EQ(ncclGetUniqueId(&id), ok);
  std::vector<std::jthread> threads(size);
  for (int rank = 0; rank < size; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      Rank own{rank, nullptr, stream_number(rank)};
      ASSERT_EQ(ncclCommInitRank(&own.comm, size, id, rank), ok) << ncclGetLastError(nullptr);
      body(own);
      ncclCommDestroy(own.comm);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, Nccl, testing::Values(Backend::cpu, Backend::cuda), [](const auto& instance) {
  return instance.param == Backend::cpu ? "cpu" : "cuda";
});

}  // namespace peerloom::nccl::test
