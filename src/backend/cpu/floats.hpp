#pragma once

#include <cstdint>
#include <span>

#include "peerloom/types.hpp"

namespace peerloom::backend::cpu {

/// Elements of float32, float16 or bfloat16, `stride` of them apart.
struct Line {
  void* first;
  std::int64_t stride;
  DataType type;
};

void widen(std::span<float> to, const Line& from);
/// Rounds to nearest even.
void narrow(const Line& to, std::span<const float> from);

}  // namespace peerloom::backend::cpu
