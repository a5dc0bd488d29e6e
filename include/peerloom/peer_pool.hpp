#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "peerloom/export.hpp"
#include "peerloom/symmetric.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom {

class Group;

/// A tensor at the same place of every rank's copy of a window, which it keeps alive.
class PEERLOOM_API PeerTensor {
 public:
  PeerTensor() = default;
  /// The element whose indices are all 0 is `offset` bytes into the window. Throws `InvalidArgument` unless
  /// all elements are aligned and within it.
  PeerTensor(Window window, std::size_t offset, DataType type, const Dimensions& shape,
             const Dimensions& strides);

  const Tensor& local() const noexcept { return local_; }
  /// The rank must be on this host.
  Tensor peer(int rank) const;
  const Window& window() const noexcept { return window_; }

 private:
  Window window_;
  Tensor local_;
};

/// Hands out peer tensors from one window, with no word to the peers: ranks that make the same calls on their
/// pools get the same places.
class PEERLOOM_API PeerPool {
 public:
  static constexpr std::size_t alignment = 256;

  enum class Part : std::uint8_t {
    /// Never taken back.
    static_part,
    /// Taken back by `reset`.
    dynamic_part,
  };

  /// Collective. Each size is rounded up to the alignment. The memory starts as zeros.
  PeerPool(Group& group, std::size_t static_bytes, std::size_t dynamic_bytes);
  // A copy would hand out the same memory again.
  PeerPool(PeerPool&&) noexcept = default;
  PeerPool& operator=(PeerPool&&) noexcept = default;
  ~PeerPool() = default;

  /// Both throw `OutOfMemory`, with the sizes, if the part has too little left.
  PeerTensor allocate(Part part, DataType type, const Dimensions& shape, Layout layout = Layout::row_major);
  PeerTensor allocate(Part part, DataType type, const Dimensions& shape, const Dimensions& strides);

  /// Rewinds the dynamic part. It neither clears the memory nor waits for those who use it.
  void reset() noexcept;

  std::size_t capacity(Part part) const;
  std::size_t used(Part part) const;

 private:
  std::array<std::size_t, 2> capacity_{};
  std::array<std::size_t, 2> used_{};
  Window window_;
};

}  // namespace peerloom
