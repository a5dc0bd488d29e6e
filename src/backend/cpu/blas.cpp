#include "backend/cpu/blas.hpp"

#include <array>
#include <cstddef>
#include <mutex>

#include "base/library.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cpu {
namespace {

using Sgemm = void(int order, int flip_a, int flip_b, int m, int n, int k, float alpha, const float* a,
                   int lda, const float* b, int ldb, float beta, float* c, int ldc);

struct Blas {
  Sgemm* sgemm = nullptr;
  /// OpenBLAS can give wrong results to threads that call it at once: often, if it is built without threads.
  bool takes_turns = false;
};

Blas load_blas() {
  // The last is whichever the system has chosen, which may be the slow reference.
  for (const char* name :
       {"libopenblas.so.0", "libmkl_rt.so.2", "libblis.so.4", "libcblas.so.3", "libblas.so.3"}) {
    try {
      const Library library("a BLAS", std::array<std::string, 1>{name}, "");
      return {reinterpret_cast<Sgemm*>(library.find("cblas_sgemm")), library.has("openblas_get_parallel")};
    } catch (const Unavailable&) {
      continue;
    }
  }
  return {};
}

const Blas& blas() {
  static const Blas loaded = load_blas();
  return loaded;
}

float element(const Panel& panel, std::ptrdiff_t row, std::ptrdiff_t column) {
  return panel.data[panel.deep ? row * panel.pitch + column : column * panel.pitch + row];
}

}  // namespace

bool has_blas() { return blas().sgemm != nullptr; }

void multiply(const PanelProduct& product) {
  if (!has_blas()) return multiply_plainly(product);
  constexpr int row_major = 101;
  constexpr int as_it_is = 111;
  constexpr int transposed = 112;
  const auto& [sums, a, b, rows, columns, depth] = product;
  static std::mutex turn;
  const auto lock = blas().takes_turns ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
  blas().sgemm(row_major, a.deep ? as_it_is : transposed, b.deep ? transposed : as_it_is, rows, columns,
               depth, 1, a.data, a.pitch, b.data, b.pitch, 1, sums, columns);
}

void multiply_plainly(const PanelProduct& product) {
  const auto& [sums, a, b, rows, columns, depth] = product;
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    for (int k = 0; k < depth; ++k) {
      const float factor = element(a, row, k);
      for (int column = 0; column < columns; ++column)
        sums[row * columns + column] += factor * element(b, column, k);
    }
  }
}

}  // namespace peerloom::backend::cpu
