#include <gtest/gtest.h>
#pragma GCC visibility push(default)  // For the wrappers.
#include <nvshmem_host.h>
#pragma GCC visibility pop

#include <cstring>
#include <type_traits>

#include "backend/cuda/driver.hpp"
#include "group/shmem/api.hpp"
#include "peerloom/group.hpp"
#include "shmem/library.hpp"
#include "support/device_array.hpp"

namespace ours = peerloom::group::shmem::nvidia;
namespace own = peerloom::test::own;

[[maybe_unused]] constexpr peerloom::detail::ShmemCalls same_types{
    nvshmem_my_pe, nvshmem_n_pes, nvshmem_align, nvshmem_free, nvshmem_ptr, nvshmemx_hostlib_finalize};
static_assert(std::is_same_v<ours::InitStatus, decltype(nvshmemx_init_status)>);
static_assert(std::is_same_v<int(nvshmemx_uniqueid_t*), decltype(nvshmemx_get_uniqueid)>);
static_assert(std::is_same_v<int(unsigned, nvshmemx_init_attr_t*), decltype(nvshmemx_hostlib_init_attr)>);
static_assert(ours::with_unique_id == NVSHMEMX_INIT_WITH_UNIQUEID);
static_assert(ours::not_initialized == NVSHMEM_STATUS_NOT_INITIALIZED);
static_assert(ours::only_bootstrapped == NVSHMEM_STATUS_IS_BOOTSTRAPPED);

TEST(Abi, StructuresAreTheLibrarys) {
  const nvshmemx_uniqueid_t their_id = NVSHMEMX_UNIQUEID_INITIALIZER;
  const ours::UniqueId our_id;
  static_assert(sizeof our_id == sizeof their_id);
  EXPECT_EQ(our_id.version, their_id.version);

  nvshmemx_init_attr_t theirs = NVSHMEMX_INIT_ATTR_INITIALIZER;
  ASSERT_EQ(nvshmemx_set_attr_uniqueid_args(5, 7, &their_id, &theirs), 0);
  const auto read = std::bit_cast<ours::Attributes>(theirs);
  const ours::Attributes fresh;
  EXPECT_EQ(read.version, fresh.version);
  EXPECT_EQ(read.communicator, fresh.communicator);
  EXPECT_EQ(read.arguments_version, fresh.arguments_version);
  EXPECT_EQ(read.id_version, fresh.id_version);
  EXPECT_EQ(static_cast<const void*>(read.id), &their_id);
  EXPECT_EQ(read.rank, 5);
  EXPECT_EQ(read.size, 7);
}

peerloom::Heap own::heap() { return Heap::nvshmem; }

void own::init() {
  Group group = Group::from_environment({.backend = Backend::cuda, .heap = Heap::native});
  // What cudaSetDevice would do.
  const backend::cuda::Driver& cuda = backend::cuda::driver();
  backend::cuda::Handle context = nullptr;
  cuda.retain_primary_context(&context, group.device().index());
  cuda.push_context(context);

  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  if (group.rank() == 0) nvshmemx_get_uniqueid(&id);
  std::vector<std::uint8_t> bytes(sizeof id);
  std::memcpy(bytes.data(), &id, sizeof id);
  const DeviceArray<std::uint8_t> shared(group, bytes);
  group.broadcast(shared, shared, 0);
  std::memcpy(&id, shared.values().data(), sizeof id);

  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(group.rank(), group.size(), &id, &attributes);
  ASSERT_EQ(real(nvshmemx_hostlib_init_attr, "nvshmemx_hostlib_init_attr")(NVSHMEMX_INIT_WITH_UNIQUEID,
                                                                           &attributes),
            0);
}

void own::finalize() { real(nvshmemx_hostlib_finalize, "nvshmemx_hostlib_finalize")(); }
int own::my_pe() { return nvshmem_my_pe(); }
void* own::malloc(std::size_t bytes) { return nvshmem_malloc(bytes); }
void own::free(void* address) { real(nvshmem_free, "nvshmem_free")(address); }
void* own::ptr(const void* address, int pe) { return nvshmem_ptr(address, pe); }

int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t* attr) {
  own::announce("init");
  return own::real(nvshmemx_hostlib_init_attr, "nvshmemx_hostlib_init_attr")(flags, attr);
}

void nvshmemx_hostlib_finalize() {
  own::finalize();
  own::announce("finalize");
}

void* nvshmem_align(std::size_t alignment, std::size_t bytes) {
  return own::wrap_align(own::real(nvshmem_align, "nvshmem_align"), alignment, bytes);
}

void nvshmem_free(void* ptr) {
  ++own::frees;
  own::free(ptr);
}

void* nvshmem_ptr(const void* ptr, int pe) {
  return own::wrap_ptr(own::real(nvshmem_ptr, "nvshmem_ptr"), ptr, pe);
}
