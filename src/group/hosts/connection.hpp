#pragma once

#include <poll.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/descriptor.hpp"
#include "group/hosts/address.hpp"

namespace peerloom::group {

/// The kernel gives a connection up when the other host has answered nothing for this long. It starts
/// counting anew once if there is something to send, so a cut is found within twice this time.
inline constexpr std::chrono::seconds silence_limit(12);

template <class T>
std::string_view bytes_in(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Takes a value off the front of `bytes`. False if they are too few.
template <class T>
bool take(std::string_view& bytes, T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  if (bytes.size() < sizeof value) return false;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

struct Frame {
  /// The first four are the handshake. They keep their numbers and form, so that any two releases get far
  /// enough to find that they differ.
  enum class Kind : std::uint32_t {
    challenge = 0x706c6d01,
    response,
    verdict,
    choice,
    value,
    contribution,
    snapshot,
    question,
    answer,
    failure,
    goodbye,
    reunion,
    claim,
  };
  static constexpr std::size_t longest = 8192;

  Kind kind;
  std::string body;
};

/// A socket that a forked child does not keep open, since that would hide its parent's death.
class OwnSocket {
 public:
  OwnSocket() = default;
  /// Each is empty if the call of its name fails, and leaves `errno` set.
  static OwnSocket socket(int family);
  OwnSocket accept() const;

  OwnSocket(OwnSocket&&) noexcept = default;
  OwnSocket& operator=(OwnSocket&&) noexcept = default;
  ~OwnSocket();

  int get() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  Descriptor fd_;
};

/// A TCP connection that carries frames and never blocks.
class Connection {
 public:
  Connection() = default;
  explicit Connection(OwnSocket socket);
  /// Only begins to connect. A refusal shows later, as the end of the connection.
  static Connection dial(const Endpoint& endpoint);

  /// What the kernel has no room for is kept, and goes out in later calls of `send` and `receive`.
  void send(Frame::Kind kind, std::string_view body = {});
  std::optional<Frame> receive();

  /// Whether `receive` has returned all that will ever come.
  bool ended() const { return ended_; }
  /// Why it ended, as an `errno`. 0 if the other end closed it.
  int error() const { return error_; }
  /// Whether the kernel has taken all that was sent.
  bool flushed() const { return outbox_.empty(); }
  pollfd interest() const;
  explicit operator bool() const { return static_cast<bool>(socket_); }

  /// Waits, for a second at most, until the other hosts have what was sent. Closing sooner could lose it.
  static void linger(std::span<Connection> connections);

 private:
  void flush();
  bool fill();
  void note(int error);

  OwnSocket socket_;
  std::string inbox_;
  std::string outbox_;
  bool ended_ = false;
  int error_ = 0;
};

class Listener {
 public:
  /// On all addresses of the host, unless one is given. Port 0 takes any that is free.
  Listener(std::optional<Address> address, std::uint16_t port);

  std::uint16_t port() const;
  /// Nothing if nobody is waiting.
  std::optional<Connection> accept() const;
  pollfd interest() const { return {.fd = socket_.get(), .events = POLLIN, .revents = 0}; }

 private:
  OwnSocket socket_;
};

/// A port that nothing uses just now.
std::uint16_t free_port();

/// Returns when there is something to do for one of `interests`, or after `at_most`.
void await_any(std::span<pollfd> interests, std::chrono::milliseconds at_most);

}  // namespace peerloom::group
