#include "backend/cuda/driver.hpp"

// The library declares the driver's ABI itself. Where the toolkit is present, this holds it to the real one.
#ifdef PEERLOOM_HAVE_CUDA_HEADERS

#include <cuda.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstring>

namespace peerloom::backend::cuda {
namespace {

TEST(DriverAbi, ConstantsAreTheToolkits) {
  EXPECT_EQ(success, CUDA_SUCCESS);
  EXPECT_EQ(error_out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(error_not_ready, CUDA_ERROR_NOT_READY);
  EXPECT_EQ(attribute_multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(attribute_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(attribute_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(attribute_posix_descriptors, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
  EXPECT_EQ(attribute_most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(function_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(function_most_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(pointer_memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_EQ(capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(tensor_map_uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_EQ(tensor_map_swizzle_128, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(tensor_map_promote_256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_EQ(0, CU_TENSOR_MAP_INTERLEAVE_NONE);
  EXPECT_EQ(0, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  EXPECT_EQ(link_has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
  EXPECT_EQ(stream_non_blocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(event_no_timing, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(host_portable_and_mapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

TEST(DriverAbi, StructuresAreTheToolkits) {
  const AllocationProperties properties{.location = {.device = 3}};
  CUmemAllocationProp real{};
  static_assert(sizeof real == sizeof properties);
  std::memcpy(&real, &properties, sizeof real);
  EXPECT_EQ(real.type, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(real.requestedHandleTypes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  EXPECT_EQ(real.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(real.location.id, 3);

  const Access access{.location = {.device = 5}};
  CUmemAccessDesc real_access{};
  static_assert(sizeof real_access == sizeof access);
  std::memcpy(&real_access, &access, sizeof real_access);
  EXPECT_EQ(real_access.location.id, 5);
  EXPECT_EQ(real_access.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

  const LaunchAttribute early{launch_programmatic_serialization, {1}};
  const auto how =
      std::bit_cast<CUlaunchConfig>(LaunchConfiguration{{1, 2, 3}, {4, 5, 6}, 7, nullptr, &early, 1});
  EXPECT_EQ(how.gridDimZ * 100 + how.blockDimZ * 10 + how.sharedMemBytes, 367U);
  EXPECT_EQ(static_cast<const void*>(how.attrs), &early);
  EXPECT_EQ(how.numAttrs, 1U);
  const auto real_early = std::bit_cast<CUlaunchAttribute>(early);
  EXPECT_EQ(real_early.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(real_early.value.programmaticStreamSerializationAllowed, 1);
}

}  // namespace
}  // namespace peerloom::backend::cuda

#endif
