// Intel SHMEM runs only on an Intel GPU. This compiles the calls against its real headers, and links
// stand-ins to see that each reaches the adapter in its place.

#include "peerloom/ishmem.hpp"

#include <gtest/gtest.h>

#include <array>

#include "group/shmem/api.hpp"

namespace {

int thread_level = -1;
std::array<char, 64> heap;
void* freed = nullptr;

}  // namespace

int ishmem_init_thread(int requested, int* provided) {
  thread_level = *provided = requested;
  return 0;
}
void ishmemx_query_initialized(int* initialized) { *initialized = static_cast<int>(thread_level >= 0); }
void ishmem_finalize() { thread_level = -1; }
int ishmem_my_pe() { return 2; }
int ishmem_n_pes() { return 5; }
void* ishmem_align(std::size_t alignment, std::size_t /*size*/) { return &heap.at(alignment); }
void ishmem_free(void* ptr) { freed = ptr; }
void* ishmem_ptr(const void* /*dest*/, int pe) { return &heap.at(pe); }

namespace peerloom::group::shmem {
namespace {

TEST(Ishmem, TheHeaderHandsOverTheProgramsCalls) {
  const Api api = load(Heap::ishmem);
  EXPECT_EQ(api.phase(), Phase::fresh);
  api.start({}, 0, 1);
  EXPECT_EQ(thread_level, ISHMEM_THREAD_MULTIPLE);
  EXPECT_EQ(api.phase(), Phase::running);
  EXPECT_EQ(api.calls.my_pe(), 2);
  EXPECT_EQ(api.calls.n_pes(), 5);
  EXPECT_EQ(api.calls.align(16, 8), &heap[16]);
  EXPECT_EQ(api.calls.ptr(heap.data(), 3), &heap[3]);
  api.calls.free(&heap[16]);
  EXPECT_EQ(freed, &heap[16]);
  api.calls.finalize();
  EXPECT_EQ(api.phase(), Phase::fresh);
}

}  // namespace
}  // namespace peerloom::group::shmem
