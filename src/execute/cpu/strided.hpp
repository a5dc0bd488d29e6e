#pragma once

#include <cstddef>

#include "backend/cpu/reduce.hpp"
#include "plan/halo/box.hpp"

/// Copies and sums of the faces of tensors.
namespace peerloom::execute::cpu {

/// A place in a row of bytes, which is a face of a tensor, or with no face plain memory.
struct Strand {
  std::byte* base = nullptr;
  const plan::halo::Face* face = nullptr;
  std::size_t offset = 0;

  Strand after(std::size_t bytes) const { return {base, face, offset + bytes}; }
  /// Null unless so many bytes lie together here.
  std::byte* together(std::size_t bytes) const;
};

void copy(Strand to, Strand from, std::size_t bytes);
void clear(Strand to, std::size_t bytes);
/// Adds `from` to `to`.
void add(Strand to, Strand from, std::size_t bytes, backend::cpu::Reducer sum);

}  // namespace peerloom::execute::cpu
