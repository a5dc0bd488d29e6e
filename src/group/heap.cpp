#include "group/heap.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "group/transport/transport.hpp"

namespace peerloom::group {
namespace {

struct Offer {
  Failure failure;
  Provider::Ticket ticket;
  std::uint64_t offset = 0;
};

struct Receipt {
  Failure failure;
  std::array<std::uint64_t, max_ranks> addresses{};
};

template <class Report>
void raise_first(const std::vector<Report>& reports) {
  for (const Report& report : reports) {
    if (report.failure) report.failure.raise();
  }
}

void check_one_source(const std::vector<Offer>& offers) {
  const auto from_library = [](const Offer& offer) { return offer.ticket.from_library; };
  const auto with = std::ranges::find_if(offers, from_library);
  const auto without = std::ranges::find_if_not(offers, from_library);
  if (with == offers.end() || without == offers.end()) return;
  throw InvalidArgument(
      fmt::format("rendezvous: rank {} passes memory of the SHMEM library, but rank {} does not",
                  with - offers.begin(), without - offers.begin()));
}

std::optional<std::size_t> offset_in(const Region& region, const void* data, std::size_t bytes) {
  const std::size_t offset = address_of(data) - address_of(region.local);
  return offset <= region.bytes && bytes <= region.bytes - offset ? std::optional(offset) : std::nullopt;
}

/// A word of `Board::Header::holders`: a window's id, above the number of ranks that hold it.
constexpr int holder_bits = 8;
constexpr std::uint64_t holders_of(std::uint64_t word) { return word % (1 << holder_bits); }

}  // namespace

SymmetricHeap::SymmetricHeap(Member& member, backend::Device& device, std::unique_ptr<Provider> provider,
                             Stream stream, Transport* transport)
    : member_(member),
      device_(device),
      stream_(stream),
      transport_(transport),
      provider_(std::move(provider)) {}

std::shared_ptr<const Region> SymmetricHeap::allocate(std::size_t bytes) {
  const Call call{.count = bytes, .kind = Call::Kind::allocate};
  // What all ranks have released must be free before more is taken: let go, unmap, then allocate.
  for (int pass = 0; pass < 2; ++pass) {
    sweep();
    if (transport_ != nullptr) transport_->settle_releases();
    member_.meet(call);
  }
  return publish(call, make(call, true));
}

std::shared_ptr<const Region> SymmetricHeap::allocate_private(std::size_t bytes, Call::Kind call) {
  return make({.count = bytes, .kind = call}, false);
}

std::shared_ptr<const Region> SymmetricHeap::make(const Call& call, bool window) {
  std::shared_ptr<backend::Memory> memory = window ? provider_->allocate_together(call) : nullptr;
  const Failure failure = attempt(member_.rank(), [&] {
    if (!memory) memory = provider_->allocate(call.count);
  });
  return connect(call, memory, memory ? memory->bytes().data() : nullptr, failure, window);
}

std::shared_ptr<const Region> SymmetricHeap::rendezvous(void* data, std::size_t bytes) {
  std::shared_ptr<backend::Memory> memory;
  const Failure failure = attempt(member_.rank(), [&] {
    const Provider::Found found = provider_->find(data, bytes);
    memory = found.memory;
    if (!memory) {
      throw InvalidArgument(
          fmt::format("rendezvous: {} is not in memory that Device::allocate or Group::allocate made on this "
                      "rank's device",
                      data));
    }
    if (bytes > found.room) {
      throw InvalidArgument(fmt::format("rendezvous: the allocation ends {} bytes after {}, short of {}",
                                        found.room, data, bytes));
    }
  });
  const Call call{.count = bytes, .kind = Call::Kind::rendezvous};
  return publish(call, connect(call, memory, static_cast<std::byte*>(data), failure, true));
}

std::shared_ptr<const Region> SymmetricHeap::connect(const Call& call,
                                                     const std::shared_ptr<backend::Memory>& memory,
                                                     std::byte* data, const Failure& failure, bool window) {
  Offer offer{.failure = failure, .ticket = {}};
  Descriptor shared;
  if (!failure) {
    offer.ticket = provider_->ticket_for(*memory);
    offer.offset = address_of(data) - offer.ticket.address;
  }
  const bool by_descriptor = !member_.one_process() && !offer.ticket.from_library;
  if (!failure && by_descriptor) offer.failure = attempt(member_.rank(), [&] { shared = memory->share(); });
  const std::vector<Offer> offers = member_.gather(call, offer);
  raise_first(offers);
  check_one_source(offers);
  const auto descriptors = by_descriptor ? member_.swap_descriptors(shared) : std::vector<Descriptor>();

  auto region = std::make_shared<Region>();
  region->bytes = call.count;
  region->local = data;
  Receipt receipt;
  receipt.failure = attempt(member_.rank(), [&] {
    if (call.kind != Call::Kind::rendezvous) device_.clear_new(*memory, stream_);
    for (std::size_t peer = 0; peer < offers.size(); ++peer) {
      region->homes.push_back(offers[peer].ticket.address + offers[peer].offset);
      if (member_.is_remote(static_cast<int>(peer))) {
        region->remote |= std::uint64_t{1} << peer;
        region->peers.push_back(nullptr);
        continue;
      }
      const bool near = !by_descriptor || member_.shares_process(static_cast<int>(peer));
      region->memory.push_back(provider_->attach(
          {offers[peer].ticket, static_cast<int>(peer), near ? nullptr : &descriptors[peer]}));
      region->peers.push_back(region->memory.back()->bytes().data() + offers[peer].offset);
      receipt.addresses.at(peer) = address_of(region->peers.back());
    }
  });
  const std::vector<Receipt> receipts = member_.gather(call, receipt);
  raise_first(receipts);
  for (const Receipt& theirs : receipts) {
    region->seen_at.push_back(theirs.addresses.at(static_cast<std::size_t>(member_.rank())));
  }
  if (transport_ != nullptr) {
    region->far_hold = transport_->share(
        member_, call, {.memory = memory, .bytes = {data, call.count}, .window = window}, region->peers);
  }
  return region;
}

/// Counts the region's holders on the board, lists it for `find`, and arranges its release.
std::shared_ptr<const Region> SymmetricHeap::publish(const Call& call, std::shared_ptr<const Region> region) {
  auto& holders = member_.board().header().holders;
  const std::uint64_t id = ++windows_made_;
  // Each host has a board of its own, on which its first rank finds a place.
  const std::vector<int>& hosts = member_.hosts();
  const int host = hosts[static_cast<std::size_t>(member_.rank())];
  const auto first = std::ranges::find(hosts, host) - hosts.begin();
  std::size_t slot = 0;
  while (member_.rank() == first && slot < holders.size() && holders_of(holders[slot].load()) != 0) ++slot;
  const bool claims = member_.rank() == first && slot < holders.size();
  if (claims)
    holders[slot].store(id << holder_bits | static_cast<std::uint64_t>(std::ranges::count(hosts, host)));
  const std::vector<std::size_t> slots = member_.gather(call, slot);
  if (std::ranges::count(slots, holders.size()) != 0) {
    if (claims) holders[slot].store(0);
    throw OutOfMemory(fmt::format("a group can have {} windows of symmetric memory at once", holders.size()));
  }
  slot = slots[static_cast<std::size_t>(first)];

  const Region* const object = region.get();
  {
    const std::scoped_lock lock(live_mutex_);
    live_.push_back({.region = region, .slot = slot, .id = id});
    ++changes_;
  }
  // The handle keeps the memory by itself, since it may outlive the heap.
  return {object, [heap = weak_from_this(), id, region = std::move(region),
                   birthplace = birthplace_](const Region*) mutable {
            if (birthplace.forked()) return;
            region.reset();
            if (const auto alive = heap.lock()) alive->release(id);
          }};
}

Location SymmetricHeap::find(const void* data, std::size_t bytes) const {
  const std::scoped_lock lock(live_mutex_);
  for (const Entry& entry : live_) {
    if (const auto offset = offset_in(*entry.region, data, bytes)) return {entry.region, *offset};
  }
  return {};
}

bool SymmetricHeap::holds(const Region* region) const {
  const std::scoped_lock lock(live_mutex_);
  return std::ranges::any_of(live_, [&](const Entry& entry) { return entry.region.get() == region; });
}

bool SymmetricHeap::is_ambiguous(const void* data, std::size_t bytes, int peer) const {
  const std::scoped_lock lock(live_mutex_);
  std::optional<std::uint64_t> first;
  for (const Entry& entry : live_) {
    const auto offset = offset_in(*entry.region, data, bytes);
    if (!offset) continue;
    const std::uint64_t place = entry.region->homes[static_cast<std::size_t>(peer)] + *offset;
    if (first && *first != place) return true;
    first = place;
  }
  return false;
}

void SymmetricHeap::release(std::uint64_t id) {
  {
    const std::scoped_lock lock(live_mutex_, released_mutex_);
    const auto entry = std::ranges::find(live_, id, &Entry::id);
    released_.push_back(std::move(*entry));
    live_.erase(entry);
    ++changes_;
  }
  sweep();
}

void SymmetricHeap::attach(std::function<bool()> device_idle) {
  const std::scoped_lock lock(released_mutex_);
  device_idle_ = std::move(device_idle);
}

void SymmetricHeap::detach() {
  const std::scoped_lock lock(live_mutex_, released_mutex_);
  device_idle_ = nullptr;
  for (auto* entries : {&live_, &released_}) let_go(*entries);
}

void SymmetricHeap::let_go(std::vector<Entry>& entries) {
  for (Entry& entry : entries) {
    if (!std::exchange(entry.let_go, true)) member_.board().header().holders[entry.slot].fetch_sub(1);
  }
}

bool SymmetricHeap::awaits_device() {
  const std::scoped_lock lock(released_mutex_);
  return !released_.empty() && !released_.back().let_go;
}

void SymmetricHeap::sweep() {
  const std::scoped_lock lock(released_mutex_);
  if (released_.empty() || !device_idle_) return;
  auto& holders = member_.board().header().holders;
  if (!released_.back().let_go && device_idle_()) let_go(released_);
  std::erase_if(released_, [&](const Entry& entry) {
    const std::uint64_t word = holders[entry.slot].load();
    return holders_of(word) == 0 || word >> holder_bits != entry.id;
  });
}

}  // namespace peerloom::group
