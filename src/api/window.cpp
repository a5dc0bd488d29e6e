#include "api/state.hpp"
#include "ops/arguments.hpp"

namespace peerloom {

std::size_t Window::bytes() const noexcept { return state_ ? state_->region->bytes : 0; }

void* Window::local() const noexcept { return state_ ? state_->region->local : nullptr; }

void* Window::peer(int rank) const {
  if (!state_) ops::refuse("peer", "the window is empty");
  const auto& peers = state_->region->peers;
  ops::check_peer("peer", rank, static_cast<int>(peers.size()));
  return peers[static_cast<std::size_t>(rank)];
}

}  // namespace peerloom
