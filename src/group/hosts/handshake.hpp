#pragma once

// How the two ends of a connection prove to each other that they know a key:
//
//     door   -> caller   challenge   a nonce
//     caller -> door     response    a nonce, who calls whom, and a proof over all that
//     door   -> caller   verdict     the door's proof over the same, or nothing if the caller's was wrong
//     caller -> door     choice      of the addresses that it tried side by side, it keeps this one
//
// The caller proves first, so a stranger that connects gets nothing that depends on the key.

#include <chrono>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "group/hosts/connection.hpp"
#include "group/hosts/key.hpp"

namespace peerloom::group {

struct Introduction {
  int from = 0;
  int to = 0;
  int size = 0;
};

/// The listening end. No visitor can hold up another.
class Door {
 public:
  struct Guest {
    Introduction introduction;
    Connection connection;
  };

  Door(Listener listener, const Key& key, int rank)
      : listener_(std::move(listener)), key_(key), rank_(rank) {}

  /// Does what can be done without waiting, and returns those who have now proved the key.
  std::vector<Guest> advance();
  void add_interests(std::vector<pollfd>& interests) const;

 private:
  struct Visitor {
    Connection connection;
    Nonce challenge{};
    std::optional<Introduction> proven{};
  };

  /// False once there is no more to hear from the visitor.
  bool hear(Visitor& visitor, std::vector<Guest>& guests) const;
  bool judge(Visitor& visitor, std::string_view response) const;

  Listener listener_;
  Key key_;
  int rank_;
  std::list<Visitor> visitors_;
};

/// The calling end. It tries all of a door's addresses side by side, again and again.
class Caller {
 public:
  Caller(const std::vector<Endpoint>& endpoints, const Key& key, Introduction introduction);

  /// Does what can be done without waiting. Call it every few milliseconds, until it returns a connection.
  std::optional<Connection> advance();
  void add_interests(std::vector<pollfd>& interests) const;

  /// Whether the last try at each address found nobody listening.
  bool nobody_listens() const;
  /// Whether a door has turned the proof down, and no other address is still in question.
  bool turned_down() const;
  /// What became of each address, for a message.
  std::string describe() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Attempt {
    Endpoint endpoint;
    Connection connection{};
    /// When to dial again, if no door has spoken by then.
    Clock::time_point next{};
    std::optional<Key> expected{};
    /// How the last try ended, as an `errno`.
    int outcome = 0;
  };

  bool advance(Attempt& attempt) const;
  void give_up(Attempt& attempt, int outcome) const;

  Key key_;
  Introduction introduction_;
  Clock::time_point start_ = Clock::now();
  std::vector<Attempt> attempts_;
};

}  // namespace peerloom::group
