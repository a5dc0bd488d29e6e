#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "group/failure.hpp"

namespace peerloom {
class Store;
}

namespace peerloom::group {

class Member;

/// How ranks that may be on different hosts tell each other a little before they are a group.
class Exchange {
 public:
  static constexpr std::size_t longest_value = 1000;
  /// Called several times a second during a wait. It may throw.
  using Tend = std::function<void()>;

  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  /// Every rank's value, by rank. Throws a `Timeout` that lists the ranks that did not come.
  virtual std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) = 0;
  /// Throws if it has learnt that a rank is lost.
  virtual void check() {}
  /// Tells the others why this rank gives up, if it can.
  virtual void abandon(const Failure& /*failure*/) {}

 protected:
  /// As it goes through a board.
  class Value {
   public:
    explicit Value(std::string_view text = {}) : length_(text.copy(bytes_.data(), bytes_.size())) {}
    std::string text() const { return {bytes_.data(), std::min(length_, longest_value)}; }

   private:
    std::array<char, longest_value> bytes_{};
    std::size_t length_;
  };
};

/// Through the user's store.
class StoreExchange final : public Exchange {
 public:
  StoreExchange(Store& store, int rank, int size, std::chrono::milliseconds timeout)
      : store_(store), rank_(rank), size_(size), timeout_(timeout) {}

  std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) override;
  /// Rank 0's value.
  std::string broadcast(const std::string& mine);

 private:
  Store& store_;
  int rank_;
  int size_;
  std::chrono::milliseconds timeout_;
};

/// Among some ranks of a group that exists. Its other ranks have exchanges of their own, or sit out.
class GroupExchange : public Exchange {
 public:
  GroupExchange(Member& member, std::vector<int> ranks) : member_(member), ranks_(std::move(ranks)) {}

  /// Takes part in the meetings by which other ranks of `member`'s group start one across hosts.
  static void sit_out(Member& member);

  std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) override;
  void check() override;

 private:
  Member& member_;
  std::vector<int> ranks_;
};

}  // namespace peerloom::group
