#include "group/shmem/blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <map>

#include "base/arithmetic.hpp"
#include "base/text.hpp"

namespace peerloom::group::shmem {
namespace {

constexpr std::size_t page = 4096;
/// Beyond any address space, and clear of overflow in the library's sums.
constexpr std::size_t most_bytes = std::size_t{1} << 48;

}  // namespace

// A library returns null for no bytes.
std::size_t Block::extent() const { return round_up(std::max(bytes, std::size_t{1}), page); }

Blocks& Blocks::of(Session& session) {
  static std::mutex mutex;
  // Never destroyed, like the sessions.
  static auto& all = *new std::map<const Session*, std::unique_ptr<Blocks>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Blocks>& blocks = all[&session];
  if (!blocks) blocks.reset(new Blocks(session));
  return *blocks;
}

std::shared_ptr<const Block> Blocks::find(const std::byte* address) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(blocks_, [&](const auto& block) {
    return address_of(address) - address_of(block->start) < block->extent();
  });
  return found != blocks_.end() ? *found : nullptr;
}

std::vector<Block> Blocks::agree_on_unused(Member& member, const Call& call) {
  using Marks = std::bitset<8 * Contribution::capacity>;
  std::vector<Block> unused;
  // Only the holder of the turn changes the list.
  for (std::size_t first = 0; first < blocks_.size(); first += Marks().size()) {
    const std::size_t count = std::min(Marks().size(), blocks_.size() - first);
    Marks marks;
    {
      const std::scoped_lock lock(mutex_);
      for (std::size_t i = 0; i < count; ++i) {
        marks[i] = blocks_[first + i].use_count() == 1;
        // The count is read with no order. Dropping a copy acquires what the last holder did.
        if (marks[i]) std::ignore = std::shared_ptr(blocks_[first + i]);
      }
    }
    for (const Marks& theirs : member.gather(call, marks)) marks &= theirs;
    for (std::size_t i = 0; i < count; ++i) {
      if (marks[i] && blocks_[first + i]->start != anchor()) unused.push_back(*blocks_[first + i]);
    }
  }
  return unused;
}

/// When NVSHMEM cannot grow, it unmaps its whole heap, the program's memory included. It does not say how
/// much room it has, so the only room counted on is that of a block about to be freed.
void Blocks::check_room(std::size_t bytes, const std::vector<Block>& unused, backend::Device& device,
                        int sharers) const {
  const Api& api = session_.api();
  if (bytes > most_bytes)
    throw OutOfMemory(fmt::format("{} cannot allocate {}", api.name, format_bytes(bytes)));
  const std::size_t extent = Block{.bytes = bytes}.extent();
  if (api.growth == 0 ||
      std::ranges::any_of(unused, [&](const Block& old) { return old.extent() >= extent; }))
    return;
  const std::size_t need = round_up(extent + page, api.growth) * static_cast<std::size_t>(sharers);
  if (const std::size_t free = device.free_bytes(); need > free) {
    throw OutOfMemory(fmt::format("to allocate {}, {} may take {} of the device, which has {} free",
                                  format_bytes(bytes), api.name, format_bytes(need), format_bytes(free)));
  }
}

std::shared_ptr<const Block> Blocks::allocate(Member& member, const Call& call, backend::Device& device,
                                              int sharers) {
  const Api& api = session_.api();
  const std::vector<Block> unused = agree_on_unused(member, call);
  member.agree(call, attempt(member.rank(), [&] {
                 session_.check_running();
                 check_room(call.count, unused, device, sharers);
               }));

  auto block = std::make_shared<Block>(Block{.bytes = call.count});
  session_.run(member, device, [calls = api.calls, unused, block] {
    for (const Block& old : unused) calls.free(old.start);
    block->start = static_cast<std::byte*>(calls.align(page, block->extent()));
  });
  {
    // Before the next meeting, which may throw on some PEs only.
    const std::scoped_lock lock(mutex_);
    std::erase_if(blocks_, [&](const auto& old) {
      return std::ranges::find(unused, old->start, &Block::start) != unused.end();
    });
    if (block->start != nullptr) blocks_.push_back(block);
  }

  Failure failure;
  if (block->start == nullptr) {
    failure = {Failure::Kind::out_of_memory,
               fmt::format("rank {}: {} has no room for {} in its heap, whose size {} sets", member.rank(),
                           api.name, format_bytes(call.count), api.size_variable)};
  }
  try {
    member.agree(call, failure);
  } catch (const OutOfMemory&) {
    // What only some PEs got cannot be freed: the others would not join the call's barrier.
    const std::scoped_lock lock(mutex_);
    std::erase(blocks_, block);
    throw;
  }
  if (anchor() == nullptr) anchor_.store(block->start);
  return block;
}

}  // namespace peerloom::group::shmem
