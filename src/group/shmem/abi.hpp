#pragma once

#include <array>

// What Peerloom uses of OpenSHMEM and NVSHMEM besides `detail::ShmemCalls`. Tests hold it to their headers.
namespace peerloom::group::shmem {

/// In Intel SHMEM too.
inline constexpr int thread_multiple = 3;

using InitThread = int(int requested, int* provided);
using QueryInitialized = void(int* initialized);
using AddressAccessible = int(const void* address, int pe);

namespace nvidia {

/// Each structure starts with its version and its size.
constexpr int version_one(int bytes) { return (1 << 16) + bytes; }

struct UniqueId {
  int version = version_one(128);
  std::array<char, 124> content{};
};

struct Attributes {
  int version = version_one(144);
  void* communicator = nullptr;
  int arguments_version = version_one(128);
  alignas(void*) int id_version = version_one(24);
  const UniqueId* id = nullptr;
  int rank = -1;
  int size = -1;
  std::array<char, 96> reserved{};
};

inline constexpr unsigned with_unique_id = 1 << 3;
inline constexpr int not_initialized = 0;
inline constexpr int only_bootstrapped = 1;

using InitStatus = int();
using GetUniqueId = int(UniqueId* id);
using Init = int(unsigned flags, Attributes* attributes);

}  // namespace nvidia
}  // namespace peerloom::group::shmem
