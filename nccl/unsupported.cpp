// The entry points that the layer has only so that none of its handles reaches the real library.

#include "batch.hpp"

namespace peerloom::nccl {
namespace {

constexpr const char* device_api = "NCCL's device API; kernels can use Peerloom's own";

Result lacks(const char* call, const char* feature = "it") {
  return batchable(call, [&](Batch* /*batch*/) {
    throw Refusal(Result::invalid_usage, std::string("Peerloom does not support ") + feature);
  });
}

Team alone(const char* call) {
  lacks(call, device_api);
  return {1, 0, 1};
}

}  // namespace

Result ncclCommGetUniqueId() { return lacks(__func__); }
Result ncclCommGrow() { return lacks(__func__); }
Result ncclCommRevoke() { return lacks(__func__); }
Result ncclCommSuspend() { return lacks(__func__); }
Result ncclCommResume() { return lacks(__func__); }
Result ncclCommMemStats() { return lacks(__func__); }
Result ncclSetEncryption() { return lacks(__func__); }
Result ncclPutSignal() { return lacks(__func__); }
Result ncclSignal() { return lacks(__func__); }
Result ncclWaitSignal() { return lacks(__func__); }
Result ncclCommQueryProperties() { return lacks(__func__, device_api); }
Result ncclDevCommCreate() { return lacks(__func__, device_api); }
Result ncclDevCommDestroy() { return lacks(__func__, device_api); }
Result ncclGetLsaDevicePointer() { return lacks(__func__, device_api); }
Result ncclGetPeerDevicePointer() { return lacks(__func__, device_api); }
Result ncclGetMultimemDevicePointer() { return lacks(__func__, device_api); }
Result ncclGetLsaMultimemDevicePointer() { return lacks(__func__, device_api); }
Result ncclGetPeerDeviceLeInfo() { return lacks(__func__, device_api); }
Result ncclGetMultimemDeviceLeInfo() { return lacks(__func__, device_api); }
Result ncclGetCftDeviceLeInfo() { return lacks(__func__, device_api); }
Result ncclLsaBarrierCreateRequirement() { return lacks(__func__, device_api); }
Result ncclGinBarrierCreateRequirement() { return lacks(__func__, device_api); }
Result ncclGinInboxA2ACreateRequirement() { return lacks(__func__, device_api); }
Result ncclGinOutboxCreateRequirement() { return lacks(__func__, device_api); }
Result ncclLLA2ACreateRequirement() { return lacks(__func__, device_api); }
Team ncclTeamWorld(Comm /*comm*/) { return alone(__func__); }
Team ncclTeamLsa(Comm /*comm*/) { return alone(__func__); }
Team ncclTeamRail(Comm /*comm*/) { return alone(__func__); }
Team ncclTeamCft(Comm /*comm*/) { return alone(__func__); }
Team ncclTeamCftMultimem(Comm /*comm*/) { return alone(__func__); }
int ncclTeamRankToWorld() { return alone(__func__).rank; }
int ncclTeamRankToLsa() { return alone(__func__).rank; }

void ncclResetDebugInit() {}

/// It still ends the group, none of whose calls runs.
Result ncclGroupSimulateEnd() {
  return guarded(__func__, [] {
    if (Batch* batch = Batch::current())
      batch->spoil(std::make_exception_ptr(
          Refusal(Result::invalid_usage, "Peerloom does not support simulating a group")));
    return Batch::end();
  });
}

}  // namespace peerloom::nccl
