#pragma once

#include <sycl/context.hpp>
#include <sycl/device.hpp>

namespace peerloom::backend::sycl {

/// A device, and the context in which the library uses it.
struct Site {
  ::sycl::device device;
  ::sycl::context context;
};

}  // namespace peerloom::backend::sycl
