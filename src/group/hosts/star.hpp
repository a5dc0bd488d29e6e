#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "group/hosts/exchange.hpp"
#include "group/hosts/handshake.hpp"

namespace peerloom::group {

/// An exchange over TCP, for a job that has no other. Number 0 listens until all have come, and passes each
/// value on as it arrives, so every party knows at any time who is missing.
class Star final : public Exchange {
 public:
  struct Terms {
    /// What messages call a party: "rank" or "host".
    std::string_view noun;
    int number = 0;
    int size = 1;
    Key key;
    std::chrono::nanoseconds timeout{};
  };

  /// Number 0 is reached at any of `endpoints`. It listens on their port, and on all addresses of its host
  /// unless `loopback` says to keep to the first one.
  Star(const Terms& terms, const std::vector<Endpoint>& endpoints, bool loopback);
  Star(const Terms& terms, const HostAndPort& place);
  ~Star() override;

  std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) override;
  void check() override;
  void abandon(const Failure& failure) override;

 private:
  bool is_centre() const { return terms_.number == 0; }
  std::string name(const std::vector<int>& parties) const;
  std::vector<int> missing() const;
  void await();
  bool all_have_come() const;
  /// One that is halfway through the door would take the centre for dead, and a later one would time out.
  void tell_latecomers(const Failure& failure);
  void call();
  void admit(Door::Guest guest);
  void read(int party);
  void take_value(int from, std::string_view value);
  Failure timed_out() const;
  [[noreturn]] void give_up(const Failure& failure);

  Terms terms_;
  std::optional<Door> door_;
  std::optional<Caller> caller_;
  /// By party: all others at the centre, and only the centre elsewhere.
  std::vector<Connection> connections_;
  /// By party: the values that no `all_gather` has returned yet.
  std::vector<std::deque<std::string>> values_;
  std::vector<bool> gone_;
  bool abandoned_ = false;
};

}  // namespace peerloom::group
