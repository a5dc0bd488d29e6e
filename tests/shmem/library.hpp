#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstddef>

#include "peerloom/options.hpp"

// The SHMEM library as a program uses it, through its real headers. The program also wraps some of its calls,
// in order to watch Peerloom and to inject faults. Each library has a file that defines these.
namespace peerloom::test::own {

Heap heap();
void init();
void finalize();
int my_pe();
void* malloc(std::size_t bytes);
void free(void* address);
void* ptr(const void* address, int pe);

// What the wrappers do.

/// Prints a line for heaps_test.py, since some calls come at exit.
void announce(const char* call);
void* wrap_align(void* (*real)(std::size_t, std::size_t), std::size_t alignment, std::size_t bytes);
void* wrap_ptr(void* (*real)(const void*, int), const void* address, int pe);
inline std::atomic<int> frees = 0;

/// The library's own function of that name.
template <class Function>
Function* real(Function& /*wrapper*/, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace peerloom::test::own
