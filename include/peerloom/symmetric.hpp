#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "peerloom/export.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

/// Symmetric memory as bytes: this rank's copy, and the address of each peer's.
///
/// Copies of a window share it. The memory is released once every rank has dropped its last copy, so a
/// peer may go on using this rank's part. A window may outlive its group.
class PEERLOOM_API Window {
 public:
  Window() = default;

  std::size_t bytes() const noexcept;
  void* local() const noexcept;
  /// Where this rank's device reaches the copy of `rank`, which must be on this host.
  void* peer(int rank) const;

 private:
  friend class Group;
  struct State;
  explicit Window(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A window of elements. On a GPU the spans hold device addresses.
template <class T>
class Symmetric {
 public:
  Symmetric() = default;
  explicit Symmetric(Window window) : window_(std::move(window)) {}

  std::size_t size() const noexcept { return window_.bytes() / sizeof(T); }
  std::span<T> local() const noexcept { return {static_cast<T*>(window_.local()), size()}; }
  std::span<T> peer(int rank) const { return {static_cast<T*>(window_.peer(rank)), size()}; }
  const Window& window() const noexcept { return window_; }

 private:
  Window window_;
};

}  // namespace peerloom
