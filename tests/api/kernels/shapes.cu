// The kernels of bundle_test.cpp, for CUDA and SYCL alike.

#include "peerloom/device/kernel.hpp"
#include "records.hpp"

namespace pl = peerloom::device;

PEERLOOM_ENTRY void unpack(double* out, Outer outer, int offset) {
  out[0] = outer.pair[0].tag + offset;
  out[1] = outer.pair[1].weight;
  out[2] = outer.last;
  out[3] = *outer.pointer;
}

namespace tools {

template <class T>
PEERLOOM_ENTRY void scale(T* data, T factor) {
  data[pl::thread_index()] *= factor;
}

}  // namespace tools

/// Each thread writes its coordinates as digits, through shared memory, at the mirrored place of its block.
PEERLOOM_ENTRY void coordinates(int* out) {
  int digits = 0;
  pl::u32 block = 0;
  pl::u32 thread = 0;
  pl::u32 threads = 1;
  for (int axis = 2; axis >= 0; --axis) {
    digits = digits * 100 + pl::block_index(axis) * 10 + pl::thread_index(axis);
    block = block * pl::block_count(axis) + pl::block_index(axis);
    thread = thread * pl::thread_count(axis) + pl::thread_index(axis);
    threads *= pl::thread_count(axis);
  }
  int* const shared = pl::dynamic_storage<int>();
  shared[thread] = digits;
  pl::block_barrier();
  out[block * threads + thread] = shared[threads - 1 - thread];
}
