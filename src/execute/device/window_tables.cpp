#include "execute/device/window_tables.hpp"

#include <algorithm>

namespace peerloom::execute {
namespace {

static_assert(static_cast<int>(device::Compare::less_equal) == static_cast<int>(Compare::less_equal) &&
              static_cast<int>(device::Compare::greater) == static_cast<int>(Compare::greater));

// The flags and the tables are all rows of a word per rank. The first table says where the flags are.
constexpr std::size_t barrier_slot = 0;
constexpr std::size_t slots = 1 + group::Board::max_windows;

}  // namespace

std::size_t WindowTables::bytes_for(int ranks) {
  return (device::max_barriers + slots) * static_cast<std::size_t>(ranks) * sizeof(detail::u64);
}

WindowTables::WindowTables(backend::Accelerator& device, Stream own_stream, const group::SymmetricHeap& heap,
                           Lane& lane, const group::Region& arena)
    : device_(device),
      own_stream_(own_stream),
      heap_(heap),
      lane_(lane),
      arena_(arena),
      start_(arena.bytes - bytes_for(static_cast<int>(arena.peers.size()))) {}

std::byte* WindowTables::table(std::size_t slot) const {
  return arena_.local + start_ + (device::max_barriers + slot) * arena_.peers.size() * sizeof(detail::u64);
}

void WindowTables::write(std::size_t slot, const std::vector<std::byte*>& addresses) {
  device_.copy(table(slot), static_cast<const void*>(addresses.data()),
               addresses.size() * sizeof(detail::u64), own_stream_);
  device_.synchronize(own_stream_);
}

std::size_t WindowTables::free_slot() {
  if (slots_used_ < slots) return slots_used_++;
  if (freed_.empty()) {
    // A kernel that is still enqueued may read the table of a window that has been released.
    lane_.drain();
    for (auto entry = slots_.begin(); entry != slots_.end();) {
      const bool released = entry->first.expired();
      if (released) freed_.push_back(entry->second);
      entry = released ? slots_.erase(entry) : std::next(entry);
    }
  }
  // The group has no more windows than there are slots, and one of them has none yet.
  const std::size_t slot = freed_.back();
  freed_.pop_back();
  return slot;
}

device::Peers WindowTables::handle(const detail::Identity& self,
                                   const std::shared_ptr<const group::Region>& window) {
  auto known = slots_.find(window);
  if (known == slots_.end()) {
    if (!heap_.holds(window.get())) throw InvalidArgument("peers: it is not a window of this group");
    if (window->remote != 0) {
      throw InvalidArgument(
          "peers: the group spans hosts, and a kernel reaches only its own host's memory: "
          "use a window of split(host(rank()))");
    }
    if (device_.capture_id(own_stream_) != 0)
      throw InvalidArgument(
          "peers: the group's stream is being captured: make a window's first handle before that");
    if (slots_used_ == 0) {
      std::vector<std::byte*> flags = arena_.peers;
      for (std::byte*& address : flags) address += start_;
      write(barrier_slot, flags);
      slots_used_ = 1;
    }
    const std::size_t slot = free_slot();
    write(slot, window->peers);
    known = slots_.emplace(window, slot).first;
  }
  device::Peers peers{self,
                      self.ranks,
                      window->bytes,
                      reinterpret_cast<char*>(window->local),
                      reinterpret_cast<char* const*>(table(known->second)),
                      reinterpret_cast<detail::u64* const*>(table(barrier_slot)),
                      {}};
  for (int peer = 0; peer < std::min(self.ranks, device::Peers::near_ranks); ++peer)
    peers.near_copies[peer] = reinterpret_cast<char*>(window->peers[static_cast<std::size_t>(peer)]);
  return peers;
}

}  // namespace peerloom::execute
