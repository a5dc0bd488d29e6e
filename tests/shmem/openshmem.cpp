#pragma GCC visibility push(default)  // For the wrappers.
#include <shmem.h>
#pragma GCC visibility pop

#include <gtest/gtest.h>

#include <type_traits>

#include "group/shmem/api.hpp"
#include "peerloom/peerloom.hpp"
#include "shmem/library.hpp"

namespace ours = peerloom::group::shmem;
namespace own = peerloom::test::own;

[[maybe_unused]] constexpr peerloom::detail::ShmemCalls same_types{shmem_my_pe, shmem_n_pes, shmem_align,
                                                                   shmem_free,  shmem_ptr,   shmem_finalize};
static_assert(std::is_same_v<ours::InitThread, decltype(shmem_init_thread)>);
static_assert(std::is_same_v<ours::AddressAccessible, decltype(shmem_addr_accessible)>);
static_assert(ours::thread_multiple == SHMEM_THREAD_MULTIPLE);

peerloom::Heap own::heap() { return Heap::openshmem; }
void own::init() {
  int provided = 0;
  real(shmem_init_thread, "shmem_init_thread")(SHMEM_THREAD_MULTIPLE, &provided);
}
void own::finalize() { real(shmem_finalize, "shmem_finalize")(); }
int own::my_pe() { return shmem_my_pe(); }
void* own::malloc(std::size_t bytes) { return shmem_malloc(bytes); }
void own::free(void* address) { real(shmem_free, "shmem_free")(address); }
void* own::ptr(const void* address, int pe) { return shmem_ptr(address, pe); }

int shmem_init_thread(int requested, int* provided) {
  own::announce("init");
  return own::real(shmem_init_thread, "shmem_init_thread")(requested, provided);
}

void shmem_finalize() {
  own::finalize();
  own::announce("finalize");
}

void* shmem_align(std::size_t align, std::size_t size) {
  return own::wrap_align(own::real(shmem_align, "shmem_align"), align, size);
}

void shmem_free(void* ptr) {
  ++own::frees;
  own::free(ptr);
}

void* shmem_ptr(const void* ptr, int pe) { return own::wrap_ptr(own::real(shmem_ptr, "shmem_ptr"), ptr, pe); }

TEST(Manual, UsesTheProgramsMemoryAndGivesItSymmetricObjects) {
  const std::size_t count = 16;
  const std::size_t bytes = count * sizeof(float);
  {
#include "manual/shmem_1.inc"
    const int peer = 1 - shmem_my_pe();
    EXPECT_EQ(x.peer(peer).data(), shmem_ptr(data, peer));
    EXPECT_EQ(y.peer(peer).data(), shmem_ptr(y.local().data(), peer));
  }
  own::finalize();
}
