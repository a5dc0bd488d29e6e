#include <string>

#include "api/state.hpp"
#include "ops/arguments.hpp"

namespace peerloom {

std::size_t Window::bytes() const noexcept { return state_ ? state_->region->bytes : 0; }

void* Window::local() const noexcept { return state_ ? state_->region->local : nullptr; }

void* Window::peer(int rank) const {
  if (!state_) ops::refuse("peer", "the window is empty");
  const auto& peers = state_->region->peers;
  ops::check_peer("peer", rank, static_cast<int>(peers.size()));
  if ((state_->region->remote >> rank & 1) != 0) {
    ops::refuse("peer", "rank " + std::to_string(rank) +
                            " is on another host, so no pointer reaches its memory: use put and get, and "
                            "Group::host to tell");
  }
  return peers[static_cast<std::size_t>(rank)];
}

}  // namespace peerloom
