#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/collective.hpp"
#include "base/descriptor.hpp"
#include "peerloom/id.hpp"

namespace peerloom::test {

/// What the ranks of a job share with each other and with the test that started them.
struct Board {
  Id id;
  std::array<char, 4096> folder{};
  std::atomic<int> arrivals{0};
  std::atomic<bool> given_up{false};
  /// For each `Event`, when it was posted on the steady clock, or 0.
  std::array<std::atomic<std::int64_t>, 3> posted_at{};
  std::array<std::atomic<bool>, max_ranks> ended{};
  std::array<std::atomic<bool>, max_ranks> meant_to_die{};
};

/// A board in memory that other processes can map.
class SharedBoard {
 public:
  /// A new board.
  SharedBoard();
  /// The board of the process that handed down `file`.
  explicit SharedBoard(Descriptor file);
  SharedBoard(const SharedBoard&) = delete;
  SharedBoard& operator=(const SharedBoard&) = delete;
  ~SharedBoard();

  Board& operator*() const { return *board_; }
  Board* operator->() const { return board_; }
  int descriptor() const { return file_.get(); }

 private:
  Descriptor file_;
  Board* board_;
};

}  // namespace peerloom::test
