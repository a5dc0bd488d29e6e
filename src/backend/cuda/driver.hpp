#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/library.hpp"

/// The part of the CUDA driver's ABI that Peerloom uses, declared here so that it builds with no toolkit.
/// Where cuda.h is present, a test holds these values and layouts against it.
namespace peerloom::backend::cuda {

using Result = int;
using Handle = void*;
using Address = std::uintptr_t;
using Allocation = std::uint64_t;

inline constexpr Result success = 0;
inline constexpr Result error_out_of_memory = 2;
inline constexpr Result error_not_ready = 600;

inline constexpr int attribute_multiprocessors = 16;
inline constexpr int attribute_major = 75;
inline constexpr int attribute_minor = 76;
inline constexpr int attribute_most_shared_bytes = 97;
inline constexpr int attribute_posix_descriptors = 103;
inline constexpr int function_shared_bytes = 1;
inline constexpr int function_most_dynamic_shared_bytes = 8;
inline constexpr int pointer_memory_type = 2;
inline constexpr int handle_posix_descriptor = 1;
inline constexpr int capture_relaxed = 2;
inline constexpr int launch_programmatic_serialization = 6;
inline constexpr int tensor_map_uint16 = 1;
inline constexpr int tensor_map_swizzle_128 = 3;
inline constexpr int tensor_map_promote_256 = 3;
inline constexpr int link_has_atomics = 3;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_no_timing = 2;
inline constexpr unsigned host_portable_and_mapped = 3;

struct Location {
  int on_device = 1;
  int device = 0;
};

struct AllocationProperties {
  int pinned = 1;
  int handle_types = handle_posix_descriptor;
  Location location;
  void* windows_only = nullptr;
  std::uint64_t flags = 0;
};

struct Access {
  Location location;
  int read_and_write = 3;
};

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value{};
};

struct LaunchConfiguration {
  std::array<int, 3> blocks;
  std::array<int, 3> threads;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// Throws `OutOfMemory` or `Error` unless `result` is success.
void check(Result result, const char* function);

/// An entry point of the driver.
template <class... Parameters>
class Entry {
 public:
  Entry(const Library& library, const char* name)
      : name_(name), function_(reinterpret_cast<Result (*)(Parameters...)>(library.find(name))) {}

  /// Throws if the call fails.
  void operator()(Parameters... arguments) const {
    if (const Result result = function_(arguments...); result != success) check(result, name_);
  }
  Result unchecked(Parameters... arguments) const noexcept { return function_(arguments...); }
  /// For a query: false if the answer is "not ready".
  bool ready(Parameters... arguments) const {
    const Result result = function_(arguments...);
    if (result != error_not_ready) check(result, name_);
    return result == success;
  }

 private:
  const char* name_;
  Result (*function_)(Parameters...);
};

struct Driver {
  using Size = std::size_t;
  using Flags = std::uint64_t;

  Library library;

  Entry<unsigned> init{library, "cuInit"};
  Entry<int*> version{library, "cuDriverGetVersion"};
  Entry<Result, const char**> error_string{library, "cuGetErrorString"};
  Entry<int*> device_count{library, "cuDeviceGetCount"};
  Entry<int*, int> device_get{library, "cuDeviceGet"};
  Entry<char*, int, int> device_name{library, "cuDeviceGetName"};
  Entry<void*, int> device_uuid{library, "cuDeviceGetUuid_v2"};
  Entry<int*, int, int> device_attribute{library, "cuDeviceGetAttribute"};
  Entry<int*, int, int, int> link_attribute{library, "cuDeviceGetP2PAttribute"};

  Entry<Handle*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  Entry<Handle*> current_context{library, "cuCtxGetCurrent"};
  Entry<Handle> push_context{library, "cuCtxPushCurrent_v2"};
  Entry<Handle*> pop_context{library, "cuCtxPopCurrent_v2"};

  Entry<Size*, Size*> memory_info{library, "cuMemGetInfo_v2"};
  Entry<Size*, const AllocationProperties*, int> granularity{library, "cuMemGetAllocationGranularity"};
  Entry<Allocation*, Size, const AllocationProperties*, Flags> create{library, "cuMemCreate"};
  Entry<AllocationProperties*, Allocation> properties{library, "cuMemGetAllocationPropertiesFromHandle"};
  Entry<Allocation> release{library, "cuMemRelease"};
  Entry<Address*, Size, Size, Address, Flags> reserve{library, "cuMemAddressReserve"};
  Entry<Address, Size> unreserve{library, "cuMemAddressFree"};
  Entry<Address, Size, Size, Allocation, Flags> map{library, "cuMemMap"};
  Entry<Address, Size> unmap{library, "cuMemUnmap"};
  Entry<Address, Size, const Access*, Size> set_access{library, "cuMemSetAccess"};
  Entry<void*, Allocation, int, Flags> export_handle{library, "cuMemExportToShareableHandle"};
  Entry<Allocation*, std::intptr_t, int> import_handle{library, "cuMemImportFromShareableHandle"};
  Entry<void**, Size, unsigned> allocate_host{library, "cuMemHostAlloc"};
  Entry<void*, int, const void*> pointer_attribute{library, "cuPointerGetAttribute"};
  Entry<void*, const void*, Size, Handle> copy{library, "cuMemcpyAsync"};
  Entry<void*, unsigned char, Size, Handle> fill{library, "cuMemsetD8Async"};

  Entry<Handle*, unsigned> stream_create{library, "cuStreamCreate"};
  Entry<Handle> stream_destroy{library, "cuStreamDestroy_v2"};
  Entry<Handle> stream_query{library, "cuStreamQuery"};
  Entry<Handle> stream_synchronize{library, "cuStreamSynchronize"};
  Entry<Handle, std::uint64_t*> stream_id{library, "cuStreamGetId"};
  Entry<Handle, Handle, unsigned> stream_wait{library, "cuStreamWaitEvent"};
  Entry<Handle*, unsigned> event_create{library, "cuEventCreate"};
  Entry<Handle> event_destroy{library, "cuEventDestroy_v2"};
  Entry<Handle, Handle> event_record{library, "cuEventRecord"};
  Entry<Handle> event_query{library, "cuEventQuery"};
  Entry<Handle> event_synchronize{library, "cuEventSynchronize"};

  Entry<Handle*, const void*> module_load{library, "cuModuleLoadData"};
  Entry<Handle*, Handle, const char*> module_function{library, "cuModuleGetFunction"};
  Entry<int*, int, Handle> function_attribute{library, "cuFuncGetAttribute"};
  Entry<Handle, int, int> set_function_attribute{library, "cuFuncSetAttribute"};
  Entry<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
        const void* const*, void**>
      launch{library, "cuLaunchKernel"};
  Entry<const LaunchConfiguration*, Handle, const void* const*, void**> launch_with{library,
                                                                                    "cuLaunchKernelEx"};
  Entry<void*, int, unsigned, void*, const std::uint64_t*, const std::uint64_t*, const std::uint32_t*,
        const std::uint32_t*, int, int, int, int>
      encode_tensor_map{library, "cuTensorMapEncodeTiled"};

  Entry<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Entry<Handle, int*, std::uint64_t*, Handle*, const Handle**, Size*> capture_info{
      library, "cuStreamGetCaptureInfo_v2"};
  Entry<Handle, int> begin_capture{library, "cuStreamBeginCapture_v2"};
  Entry<Handle, Handle*> end_capture{library, "cuStreamEndCapture"};
  Entry<Handle> graph_destroy{library, "cuGraphDestroy"};
  Entry<Handle*, Handle, Flags> graph_instantiate{library, "cuGraphInstantiateWithFlags"};
  Entry<Handle, Handle> graph_upload{library, "cuGraphUpload"};
  Entry<Handle, Handle> graph_launch{library, "cuGraphLaunch"};
  Entry<Handle> executable_destroy{library, "cuGraphExecDestroy"};
};

/// The driver, loaded on first use. Throws `Unavailable` with the reason.
const Driver& driver();

/// Makes a context current for a while, and allows what another thread's graph capture would forbid.
class Scope {
 public:
  explicit Scope(Handle context) noexcept;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  bool pushed_ = false;
  int capture_mode_ = capture_relaxed;
};

}  // namespace peerloom::backend::cuda
