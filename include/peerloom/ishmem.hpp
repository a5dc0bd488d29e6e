#pragma once

// Makes `Heap::ishmem` available. Include it in any one file of a program that links Intel SHMEM.
//
// Intel SHMEM is a static library with hidden symbols, so only the program can say where its calls are.

#include <ishmem.h>
#include <ishmemx.h>

#include "peerloom/detail/shmem.hpp"

#ifndef __SYCL_DEVICE_ONLY__
namespace peerloom::detail {

inline constexpr IshmemCalls ishmem_calls{
    {ishmem_my_pe, ishmem_n_pes, ishmem_align, ishmem_free, ishmem_ptr, ishmem_finalize},
    ishmem_init_thread,
    ishmemx_query_initialized};

inline const bool ishmem_offered = offer_ishmem(&ishmem_calls);

}  // namespace peerloom::detail
#endif
