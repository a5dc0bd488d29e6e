#pragma once

#include <memory>
#include <vector>

#include "backend/device.hpp"
#include "ops/gemm/problem.hpp"

namespace peerloom::ops::gemm {

/// A device's copy of a matrix that is in host memory, with aligned lines and no other gaps.
class StandIn {
 public:
  struct Shape {
    std::int64_t batches;
    std::int64_t rows;
    std::int64_t columns;
  };

  StandIn(backend::Device& device, const Matrix& original, Shape shape, DataType type);

  const Matrix& matrix() const { return copy_; }
  /// Enqueues the copy. This must live until it is done.
  void upload(Stream stream);
  /// Waits for the stream. It writes the original's elements, and nothing between them.
  void download(Stream stream);

 private:
  void copy_elements(const Matrix& to, const Matrix& from) const;
  Matrix packed();

  backend::Device& device_;
  Matrix original_;
  Shape shape_;
  DataType type_;
  Matrix copy_{};
  std::vector<char> packed_;
  std::shared_ptr<backend::Memory> memory_;
};

}  // namespace peerloom::ops::gemm
