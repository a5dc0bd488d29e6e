#pragma once

#include "peerloom/device/detail/element.hpp"
#include "peerloom/device/detail/gemm_layout.hpp"

namespace peerloom::detail::gemm {

/// The sum of one value from each thread, always in one order. The block has a power of two of them.
PEERLOOM_INLINE float block_sum(float own) {
  if constexpr (lone_thread) return own;
  float* const parts = block_storage<float, most_threads>();
  parts[thread_index()] = own;
  for (u32 half = thread_count() / 2; half != 0; half /= 2) {
    block_barrier();
    if (thread_index() < half) parts[thread_index()] += parts[thread_index() + half];
  }
  block_barrier();
  return parts[0];
}

/// A block for each row.
template <class Element>
PEERLOOM_INLINE void normalise(const Norm& norm) {
  using Bits = typename Element::Bits;
  const u64 bytes = u64{norm.width} * sizeof(Bits);
  char* const sums = norm.sums + block_index() * bytes;
  char* const residual = norm.residual + block_index() * bytes;
  const auto value_at = [](const char* at) { return Element::widen(load<Bits>(at)); };
  follow_previous_kernel();
  float squares = 0;
  for (u64 at = thread_index() * sizeof(Bits); at < bytes; at += thread_count() * sizeof(Bits)) {
    const Bits total = Element::narrow(value_at(sums + at) + value_at(residual + at));
    store(residual + at, total);
    squares += Element::widen(total) * Element::widen(total);
  }
  const float scale = 1 / square_root(block_sum(squares) / static_cast<float>(norm.width) + norm.epsilon);
  for (u64 at = thread_index() * sizeof(Bits); at < bytes; at += thread_count() * sizeof(Bits))
    store(sums + at, Element::narrow(value_at(residual + at) * scale * value_at(norm.weight + at)));
}

}  // namespace peerloom::detail::gemm
