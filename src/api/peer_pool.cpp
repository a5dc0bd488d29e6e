#include "peerloom/peer_pool.hpp"

#include <fmt/format.h>

#include <limits>

#include "api/calls.hpp"
#include "base/arithmetic.hpp"
#include "base/tensor.hpp"
#include "ops/arguments.hpp"

namespace peerloom {
namespace {

std::size_t index_of(PeerPool::Part part) {
  const auto index = static_cast<std::size_t>(part);
  if (index > 1) ops::refuse("PeerPool", fmt::format("{} is not a part", index));
  return index;
}

/// What is too much to round and add is still too much to allocate.
std::size_t aligned(std::size_t bytes) {
  return round_up(std::min(bytes, std::numeric_limits<std::size_t>::max() / 4), PeerPool::alignment);
}

}  // namespace

PeerTensor::PeerTensor(Window window, std::size_t offset, DataType type, const Dimensions& shape,
                       const Dimensions& strides)
    : window_(std::move(window)), local_{nullptr, type, shape, strides} {
  const Reach reach = reach_of("PeerTensor", local_);
  if (offset < reach.below || offset > window_.bytes() ||
      reach.bytes - reach.below > window_.bytes() - offset) {
    ops::refuse(
        "PeerTensor",
        fmt::format("{} {} with the strides {}, at offset {}, does not lie within a window of {} bytes",
                    name_of(type), describe(shape), describe(strides), offset, window_.bytes()));
  }
  local_.data = static_cast<std::byte*>(window_.local()) + offset;
  if (address_of(local_.data) % size_of(type) != 0)
    ops::refuse("PeerTensor",
                fmt::format("offset {} of the window is not aligned to {}", offset, name_of(type)));
}

Tensor PeerTensor::peer(int rank) const {
  Tensor peers = local_;
  peers.data =
      static_cast<std::byte*>(window_.peer(rank)) + (address_of(local_.data) - address_of(window_.local()));
  return peers;
}

PeerPool::PeerPool(Group& group, std::size_t static_bytes, std::size_t dynamic_bytes)
    : capacity_{aligned(static_bytes), aligned(dynamic_bytes)} {
  // Equal sums are not enough: the dynamic parts must start at one place.
  const auto contrast = [](const auto& first, std::size_t rank, const auto& other) {
    return fmt::format(
        "rank 0 makes a PeerPool of {} static and {} dynamic bytes, but rank {} one of {} and {}", first[0],
        first[1], rank, other[0], other[1]);
  };
  make(group, [&](ops::Engine& engine) {
    engine.member().expect_alike({.kind = group::Call::Kind::peer_pool}, capacity_, contrast);
  });
  // A SHMEM library aligns its blocks to less, but alike on all ranks.
  window_ = group.allocate_bytes(capacity_[0] + capacity_[1] + alignment);
}

PeerTensor PeerPool::allocate(Part part, DataType type, const Dimensions& shape, Layout layout) {
  return allocate(part, type, shape, strides_of(shape, layout));
}

PeerTensor PeerPool::allocate(Part part, DataType type, const Dimensions& shape, const Dimensions& strides) {
  const std::size_t index = index_of(part);
  const Reach reach = reach_of("PeerPool::allocate", {nullptr, type, shape, strides});
  const std::size_t below = aligned(reach.below);
  const std::size_t bytes = below + aligned(reach.bytes - reach.below);
  if (bytes > capacity_.at(index) - used_.at(index)) {
    throw OutOfMemory(fmt::format("the pool's {} part has {} of its {} bytes left, and {} {} takes {}",
                                  part == Part::static_part ? "static" : "dynamic",
                                  capacity_.at(index) - used_.at(index), capacity_.at(index), name_of(type),
                                  describe(shape), bytes));
  }
  const std::size_t start = (0 - address_of(window_.local())) % alignment + index * capacity_[0];
  PeerTensor tensor(window_, start + used_.at(index) + below, type, shape, strides);
  used_.at(index) += bytes;
  return tensor;
}

void PeerPool::reset() noexcept { used_[1] = 0; }
std::size_t PeerPool::capacity(Part part) const { return capacity_.at(index_of(part)); }
std::size_t PeerPool::used(Part part) const { return used_.at(index_of(part)); }

}  // namespace peerloom
