#include "group/board.hpp"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>
#include <functional>
#include <map>
#include <mutex>

#include "backend/cpu/device.hpp"

namespace peerloom::group {
namespace {

std::size_t board_bytes(int ranks) {
  return sizeof(Board::Header) + static_cast<std::size_t>(ranks) * sizeof(Seat);
}

/// Ranks that are threads share one mapping, since a race detector knows a word by its address.
std::shared_ptr<backend::Memory> mapping_of(const Descriptor& file,
                                            const std::function<std::shared_ptr<backend::Memory>()>& map) {
  // Never destroyed, since a thread may yet be joining a group when the process exits.
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<ino_t, std::weak_ptr<backend::Memory>>;
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return map();
  const std::scoped_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<backend::Memory> memory = known[status.st_ino].lock();
  if (!memory) known[status.st_ino] = memory = map();
  return memory;
}

}  // namespace

void Bell::sleep(std::uint32_t rings_seen, std::chrono::nanoseconds at_most) {
  const timespec limit{.tv_sec = at_most.count() / 1'000'000'000, .tv_nsec = at_most.count() % 1'000'000'000};
  ::syscall(SYS_futex, &rings_, FUTEX_WAIT, rings_seen, &limit, nullptr, 0);
}

void Bell::ring() {
  rings_.fetch_add(1, std::memory_order_release);  // Pairs with `rings`.
  ::syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

std::optional<Call> CallLog::find(std::uint64_t number) const {
  if (number > latest()) return std::nullopt;
  const auto& entry = entries_[number % depth];
  const Call::Words words{entry[0].load(std::memory_order_acquire), entry[1].load(std::memory_order_acquire)};
  // The writer may be filling the entry after the latest.
  if (latest() + 1 - number >= depth) return std::nullopt;
  return Call::from(words);
}

void StallNote::set(const Stall& stall) {
  const auto words = std::bit_cast<std::array<std::uint64_t, 3>>(stall);
  for (std::size_t i = 0; i < words.size(); ++i) words_[i].store(words[i], std::memory_order_relaxed);
}

Stall StallNote::get() const {
  std::array<std::uint64_t, 3> words{};
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = words_[i].load(std::memory_order_relaxed);
  return std::bit_cast<Stall>(words);
}

Board::Board(int ranks, std::shared_ptr<backend::Memory> memory)
    : ranks_(ranks), memory_(std::move(memory)), header_(reinterpret_cast<Header*>(memory_->bytes().data())) {
  for (int rank = 0; rank < ranks; ++rank) {
    seats_[static_cast<std::size_t>(rank)] = reinterpret_cast<Seat*>(header_ + 1) + rank;
  }
}

Board::Board(int ranks) : Board(ranks, backend::cpu::host().allocate(board_bytes(ranks))) {
  mapping_of(share(), [&] { return memory_; });
}

Board::Board(int ranks, const Descriptor& descriptor)
    : Board(ranks, mapping_of(descriptor,
                              [&] { return backend::cpu::host().import(descriptor, board_bytes(ranks)); })) {}

void Board::mirror(int rank) {
  Seat* seat = mirrors_.emplace_back(std::make_unique<Seat>()).get();
  seat->process = static_cast<std::uint64_t>(rank);  // Like no token, and like no other mirror's.
  std::atomic_ref(seats_[static_cast<std::size_t>(rank)]).store(seat, std::memory_order_release);
}

void Board::post_failure(int rank, const Failure& failure) const {
  if (failed()) return;
  seat(rank).failure = failure;
  std::uint32_t none = 0;
  // Releases the text to `failed`. The first rank to get here speaks for all.
  header_->failed.compare_exchange_strong(none, static_cast<std::uint32_t>(rank) + 1);
  for (int peer = 0; peer < ranks_; ++peer) {
    seat(peer).bell.ring();
    seat(peer).watch_bell.ring();
  }
}

}  // namespace peerloom::group
