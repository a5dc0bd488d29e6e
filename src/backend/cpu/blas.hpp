#pragma once

#include <cstdint>

namespace peerloom::backend::cpu {

/// A factor of a product, with a row for each of the result's rows or columns. Its lines run along those rows
/// if it is `deep`, and otherwise across them.
struct Panel {
  const float* data;
  bool deep;
  /// From one line to the next: no less than a line.
  int pitch;
};

/// Adds a b' to `rows` x `columns` sums, which are row-major with no gaps.
struct PanelProduct {
  float* sums;
  Panel a;
  Panel b;
  int rows;
  int columns;
  int depth;
};

/// By the system's BLAS, which is loaded at the first use, or else by `multiply_plainly`.
void multiply(const PanelProduct& product);
void multiply_plainly(const PanelProduct& product);
bool has_blas();

}  // namespace peerloom::backend::cpu
