#pragma once

// NCCL's binary interface, under Peerloom's names for its types. Programs are compiled with NCCL's own
// header. CMakeLists.txt reads the functions' names here, and gives each its twin with the prefix `p`.

#include <array>
#include <cstddef>
#include <cstdint>

#include "peerloom/id.hpp"

namespace peerloom::nccl {

/// The release whose interface this is: 2.28.9.
inline constexpr int version = 22809;

enum class Result : int {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error,
  in_progress
};

enum class Type : int {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2
};

/// Those that `ncclRedOpCreatePreMulSum` makes are numbered from `first_made`.
enum class Op : int { sum, product, max, min, average, first_made };

enum class Residence : int { device, host };

inline constexpr unsigned config_magic = 0xcafebeef;
inline constexpr int undefined = -2147483647 - 1;
inline constexpr int no_color = -1;
inline constexpr int shrink_abort = 1;
inline constexpr int symmetric_window = 1;

/// The start of `ncclConfig_t`, which is the same in every release that has one with so many bytes.
struct Config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  int cluster_size;
  int least_blocks;
  int most_blocks;
};

/// `ncclCollConfig_t`, from 2.32. All but the event are hints.
struct CallConfig {
  std::size_t size;
  unsigned magic;
  unsigned version;
  std::array<std::uint64_t, 6> hints;
  void* launched_event;
};

class Communicator;
using Comm = Communicator*;

#pragma GCC visibility push(default)
extern "C" {

Result ncclGetVersion(int* code);
const char* ncclGetErrorString(Result result);
const char* ncclGetLastError(Comm comm);

Result ncclGetUniqueId(Id* id);
Result ncclCommInitRank(Comm* comm, int size, Id id, int rank);
Result ncclCommInitRankConfig(Comm* comm, int size, Id id, int rank, const Config* config);
Result ncclCommInitRankScalable(Comm* comm, int size, int rank, int id_count, const Id* ids,
                                const Config* config);
Result ncclCommInitAll(Comm* comms, int count, const int* devices);
Result ncclCommSplit(Comm comm, int color, int key, Comm* part, const Config* config);
Result ncclCommShrink(Comm comm, const int* excluded, int count, Comm* survivors, const Config* config,
                      int flags);
Result ncclCommFinalize(Comm comm);
Result ncclCommDestroy(Comm comm);
Result ncclCommAbort(Comm comm);
Result ncclCommGetAsyncError(Comm comm, Result* state);
Result ncclCommCount(Comm comm, int* size);
Result ncclCommUserRank(Comm comm, int* rank);
Result ncclCommCuDevice(Comm comm, int* device);

Result ncclMemAlloc(void** data, std::size_t bytes);
Result ncclMemFree(void* data);
Result ncclCommRegister(Comm comm, void* data, std::size_t bytes, void** handle);
Result ncclCommDeregister(Comm comm, void* handle);
Result ncclCommWindowRegister(Comm comm, void* data, std::size_t bytes, void** window, int flags);
Result ncclCommWindowDeregister(Comm comm, void* window);
Result ncclWinGetUserPtr(Comm comm, void* window, void** data);

Result ncclRedOpCreatePreMulSum(Op* op, const void* factor, Type type, Residence residence, Comm comm);
Result ncclRedOpDestroy(Op op, Comm comm);

Result ncclGroupStart();
Result ncclGroupEnd();

Result ncclAllReduce(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                     void* stream);
Result ncclReduceScatter(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                         void* stream);
Result ncclReduce(const void* input, void* output, std::size_t count, Type type, Op op, int root, Comm comm,
                  void* stream);
Result ncclAllGather(const void* input, void* output, std::size_t count, Type type, Comm comm, void* stream);
Result ncclAlltoAll(const void* input, void* output, std::size_t count, Type type, Comm comm, void* stream);
Result ncclBroadcast(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                     void* stream);
Result ncclBcast(void* data, std::size_t count, Type type, int root, Comm comm, void* stream);
Result ncclGather(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                  void* stream);
Result ncclScatter(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                   void* stream);
Result ncclSend(const void* data, std::size_t count, Type type, int peer, Comm comm, void* stream);
Result ncclRecv(void* data, std::size_t count, Type type, int peer, Comm comm, void* stream);

Result ncclAllReduceConfig(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                           void* stream, const CallConfig* config);
Result ncclReduceScatterConfig(const void* input, void* output, std::size_t count, Type type, Op op,
                               Comm comm, void* stream, const CallConfig* config);
Result ncclReduceConfig(const void* input, void* output, std::size_t count, Type type, Op op, int root,
                        Comm comm, void* stream, const CallConfig* config);
Result ncclAllGatherConfig(const void* input, void* output, std::size_t count, Type type, Comm comm,
                           void* stream, const CallConfig* config);
Result ncclAlltoAllConfig(const void* input, void* output, std::size_t count, Type type, Comm comm,
                          void* stream, const CallConfig* config);
Result ncclBroadcastConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                           void* stream, const CallConfig* config);
Result ncclGatherConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                        void* stream, const CallConfig* config);
Result ncclScatterConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                         void* stream, const CallConfig* config);

// These only return an error, and so read no argument.

Result ncclCommGetUniqueId();
Result ncclCommGrow();
Result ncclCommRevoke();
Result ncclCommSuspend();
Result ncclCommResume();
Result ncclCommMemStats();
Result ncclGroupSimulateEnd();
Result ncclSetEncryption();
Result ncclPutSignal();
Result ncclSignal();
Result ncclWaitSignal();
Result ncclCommQueryProperties();
Result ncclDevCommCreate();
Result ncclDevCommDestroy();
Result ncclGetLsaDevicePointer();
Result ncclGetPeerDevicePointer();
Result ncclGetMultimemDevicePointer();
Result ncclGetLsaMultimemDevicePointer();
Result ncclGetPeerDeviceLeInfo();
Result ncclGetMultimemDeviceLeInfo();
Result ncclGetCftDeviceLeInfo();
Result ncclLsaBarrierCreateRequirement();
Result ncclGinBarrierCreateRequirement();
Result ncclGinInboxA2ACreateRequirement();
Result ncclGinOutboxCreateRequirement();
Result ncclLLA2ACreateRequirement();

/// `ncclTeam_t`, of the device API. These cannot return an error, so they describe a rank that is alone.
struct Team {
  int size;
  int rank;
  int stride;
};
Team ncclTeamWorld(Comm comm);
Team ncclTeamLsa(Comm comm);
Team ncclTeamRail(Comm comm);
Team ncclTeamCft(Comm comm);
Team ncclTeamCftMultimem(Comm comm);
int ncclTeamRankToWorld();
int ncclTeamRankToLsa();

/// It has nothing to do, since NCCL's variables are ignored.
void ncclResetDebugInit();
}
#pragma GCC visibility pop

}  // namespace peerloom::nccl
