#pragma once

#include <string>

#include "peerloom/source.hpp"

namespace peerloom::test {

/// A source in which KERNEL starts a kernel, with no header to slow its compilation.
inline Source kernels(const std::string& text) {
  return {.text = text,
          .options = {
              "-DKERNEL=[[__sycl_detail__::add_ir_attributes_function(\"sycl-nd-range-kernel\", 3)]] void"}};
}

}  // namespace peerloom::test
