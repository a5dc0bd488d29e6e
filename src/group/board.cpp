#include "group/board.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "backend/cpu/device.hpp"

namespace peerloom::group {
namespace {

std::size_t board_bytes(int ranks) {
  return sizeof(Board::Header) + static_cast<std::size_t>(ranks) * sizeof(Seat);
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

Board::Board(int ranks, std::shared_ptr<backend::Memory> memory)
    : ranks_(ranks), memory_(std::move(memory)), header_(reinterpret_cast<Header*>(memory_->bytes().data())) {
  for (int rank = 0; rank < ranks; ++rank) {
    seats_[static_cast<std::size_t>(rank)] = reinterpret_cast<Seat*>(header_ + 1) + rank;
  }
}

Board::Board(int ranks) : Board(ranks, backend::cpu::host().allocate(board_bytes(ranks))) {}

Board::Board(int ranks, const Descriptor& descriptor)
    : Board(ranks, backend::cpu::host().import(descriptor, board_bytes(ranks))) {}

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
