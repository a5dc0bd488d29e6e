#pragma once

#include <fmt/format.h>
#include <sycl/exception.hpp>

#include <string_view>

#include "peerloom/error.hpp"

namespace peerloom::backend::sycl {

/// Runs `work`, and turns what SYCL throws into the library's own errors. `what` completes "SYCL cannot".
template <class Work>
decltype(auto) guarded(std::string_view what, Work&& work) {
  try {
    return work();
  } catch (const ::sycl::exception& error) {
    const std::string message = fmt::format("SYCL cannot {}: {}", what, error.what());
    if (error.code() == ::sycl::errc::memory_allocation) throw OutOfMemory(message);
    if (error.code() == ::sycl::errc::nd_range) throw InvalidArgument(message);
    throw Error(message);
  }
}

inline void check_opencl(int status, const char* call) {
  if (status != 0) throw Error(fmt::format("{} failed with OpenCL error {}", call, status));
}

}  // namespace peerloom::backend::sycl
