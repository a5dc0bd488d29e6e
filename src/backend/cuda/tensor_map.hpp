#pragma once

#include <array>
#include <cstdint>

#include "backend/device.hpp"
#include "peerloom/device/detail/gemm_layout.hpp"

namespace peerloom::backend::cuda {

/// Three axes of 16-bit elements, innermost first, of which bulk copies move boxes.
struct BoxedTensor {
  void* data;
  std::array<std::uint64_t, 3> extents;
  /// In bytes, of the outer two. Like `data`, they are multiples of 16.
  std::array<std::uint64_t, 2> strides;
  std::array<std::uint32_t, 3> box;
};

/// In shared memory a box is swizzled by 128 bytes.
detail::gemm::hopper::TensorMap make_tensor_map(const Device& gpu, const BoxedTensor& tensor);

}  // namespace peerloom::backend::cuda
