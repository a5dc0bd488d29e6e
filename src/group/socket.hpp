#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace peerloom::group {

/// A Unix socket in the abstract namespace, which leaves no file. It carries whole messages with
/// descriptors, talks only to the same user, and never blocks.
class Socket {
 public:
  enum class Outcome { done, again, closed };

  Socket() = default;

  /// Nothing if another socket has the name.
  static std::optional<Socket> listen(const std::string& name);
  /// Nothing if nobody listens there now.
  static std::optional<Socket> connect(const std::string& name);
  /// Nothing if nobody is waiting, or if another user was.
  std::optional<Socket> accept() const;

  Outcome send(std::span<const std::byte> message, std::span<const int> descriptors = {}) const;
  /// A message of another length counts as `closed`. Descriptors that this process has no room for are lost.
  Outcome receive(std::span<std::byte> message, std::vector<Descriptor>& descriptors) const;

  /// Whether the other end has been closed.
  bool has_hung_up() const;

  /// Returns when one of the sockets has something to read, or after `at_most`.
  static void poll(std::span<const Socket* const> sockets, std::chrono::milliseconds at_most);

  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  explicit Socket(Descriptor fd) : fd_(std::move(fd)) {}
  static Socket create();
  bool same_user() const;

  Descriptor fd_;
};

}  // namespace peerloom::group
