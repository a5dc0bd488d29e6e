#include "group/hosts/connection.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <set>
#include <vector>

#include "base/text.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;

struct Header {
  Frame::Kind kind;
  std::uint32_t length;
};

/// The process's own sockets. In a forked child their numbers stay taken, by a socket that leads nowhere.
struct OpenSockets {
  static OpenSockets& all() {
    // Never destroyed, since a group may be closed after the statics are.
    static OpenSockets* const sockets = [] {
      ::pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, [] { all().disown(); });
      return new OpenSockets;
    }();
    return *sockets;
  }

  void disown() {
    const Descriptor blank(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int fd : numbers) ::dup3(blank.get(), fd, O_CLOEXEC);
    mutex.unlock();
  }

  template <class Open>
  Descriptor add(Open open) {
    const std::scoped_lock lock(mutex);
    Descriptor fd(open());
    if (fd) numbers.insert(fd.get());
    return fd;
  }

  std::mutex mutex;
  std::set<int> numbers;
};

struct SocketAddress {
  SocketAddress() = default;
  explicit SocketAddress(const Endpoint& endpoint) {
    if (endpoint.address.is_v4()) {
      auto* v4 = reinterpret_cast<sockaddr_in*>(&storage);
      v4->sin_family = AF_INET;
      std::memcpy(&v4->sin_addr, &endpoint.address.bytes[12], sizeof v4->sin_addr);
      length = sizeof *v4;
    } else {
      storage.sin6_family = AF_INET6;
      std::memcpy(&storage.sin6_addr, endpoint.address.bytes.data(), sizeof storage.sin6_addr);
    }
    storage.sin6_port = htons(endpoint.port);  // Both families have it in this place.
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_in6 storage{};
  socklen_t length = sizeof storage;
};

void set_option(const OwnSocket& socket, int level, int name, int value) {
  if (::setsockopt(socket.get(), level, name, &value, sizeof value) != 0)
    throw_errno("cannot set up a socket");
}

std::uint16_t port_of(const OwnSocket& socket) {
  SocketAddress bound;
  if (::getsockname(socket.get(), bound.get(), &bound.length) != 0)
    throw_errno("cannot read a socket's port");
  return ntohs(bound.storage.sin6_port);
}

}  // namespace

OwnSocket OwnSocket::socket(int family) {
  OwnSocket made;
  made.fd_ =
      OpenSockets::all().add([&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  return made;
}

OwnSocket OwnSocket::accept() const {
  OwnSocket made;
  made.fd_ = OpenSockets::all().add(
      [&] { return ::accept4(get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  return made;
}

OwnSocket::~OwnSocket() {
  if (!fd_) return;
  const std::scoped_lock lock(OpenSockets::all().mutex);
  OpenSockets::all().numbers.erase(fd_.get());
  fd_ = Descriptor();
}

Connection::Connection(OwnSocket socket) : socket_(std::move(socket)) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  // The other host's kernel answers these probes, so a rank that is only stopped or slow keeps its links.
  set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 4);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(silence_limit / 1ms));
}

Connection Connection::dial(const Endpoint& endpoint) {
  SocketAddress address(endpoint);
  OwnSocket socket = OwnSocket::socket(address.storage.sin6_family);
  if (!socket && errno != EAFNOSUPPORT) throw_errno("cannot create a TCP socket");
  Connection connection;
  if (socket) {
    // If the kernel picks the very port that is dialled, its rightful listener can still have it.
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    connection = Connection(std::move(socket));
    if (::connect(connection.socket_.get(), address.get(), address.length) == 0 || errno == EINPROGRESS) {
      return connection;
    }
  }
  connection.note(errno);
  connection.ended_ = true;
  return connection;
}

void Connection::note(int error) {
  if (error_ == 0) error_ = error;
}

void Connection::send(Frame::Kind kind, std::string_view body) {
  outbox_ += bytes_in(Header{kind, static_cast<std::uint32_t>(body.size())});
  outbox_ += body;
  flush();
}

void Connection::flush() {
  while (!outbox_.empty()) {
    const ssize_t sent = ::send(socket_.get(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      outbox_.erase(0, static_cast<std::size_t>(sent));
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {
      // It ends only once its last frames have been read, for one of them may be a goodbye.
      note(errno);
      outbox_.clear();
    }
  }
}

bool Connection::fill() {
  std::array<char, Frame::longest> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t got = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (got > 0) {
    inbox_.append(buffer.data(), static_cast<std::size_t>(got));
  } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
    if (got < 0) note(errno);
    ended_ = true;
  }
  return got > 0;
}

std::optional<Frame> Connection::receive() {
  if (!socket_ || ended_) return std::nullopt;
  flush();
  do {
    std::string_view rest = inbox_;
    Header header;
    if (!take(rest, header)) continue;
    if (header.length > Frame::longest) {
      note(EPROTO);
      ended_ = true;
      break;
    }
    if (rest.size() < header.length) continue;
    Frame frame{header.kind, std::string(rest.substr(0, header.length))};
    inbox_.erase(0, sizeof header + header.length);
    return frame;
  } while (fill());
  return std::nullopt;
}

pollfd Connection::interest() const {
  return {.fd = ended_ ? -1 : socket_.get(),
          .events = static_cast<short>(flushed() ? POLLIN : POLLIN | POLLOUT),
          .revents = 0};
}

void Connection::linger(std::span<Connection> connections) {
  const auto end = std::chrono::steady_clock::now() + 1s;
  std::vector<pollfd> pending;
  do {
    await_any(pending, pending.empty() ? 0ms : 1ms);
    pending.clear();
    for (Connection& connection : connections) {
      while (connection.receive()) {
      }
      if (!connection || connection.ended_) continue;
      int unacknowledged = 0;
      ::ioctl(connection.socket_.get(), SIOCOUTQ, &unacknowledged);
      if (unacknowledged != 0 || !connection.flushed()) pending.push_back(connection.interest());
    }
  } while (!pending.empty() && std::chrono::steady_clock::now() < end);
}

Listener::Listener(std::optional<Address> address, std::uint16_t port) {
  Endpoint endpoint{address.value_or(Address{}), port};
  socket_ = OwnSocket::socket(endpoint.address.is_v4() ? AF_INET : AF_INET6);
  if (!socket_ && !address && errno == EAFNOSUPPORT) {
    const in_addr any{};
    endpoint.address = Address::of_v4(&any);
    socket_ = OwnSocket::socket(AF_INET);
  }
  if (!socket_) throw_errno("cannot create a TCP socket");
  if (!endpoint.address.is_v4()) set_option(socket_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  SocketAddress bound(endpoint);
  if (::bind(socket_.get(), bound.get(), bound.length) != 0 || ::listen(socket_.get(), SOMAXCONN) != 0) {
    throw_errno(fmt::format("cannot listen on port {}", port));
  }
}

std::uint16_t Listener::port() const { return port_of(socket_); }

std::optional<Connection> Listener::accept() const {
  OwnSocket socket = socket_.accept();
  if (socket) return Connection(std::move(socket));
  // Any other error is the caller's, who may be a stranger.
  if (errno == EMFILE || errno == ENFILE) throw_errno("cannot accept a rank");
  return std::nullopt;
}

std::uint16_t free_port() {
  const OwnSocket probe = OwnSocket::socket(AF_INET);
  const in_addr any{};
  SocketAddress bound(Endpoint{Address::of_v4(&any), 0});
  if (!probe || ::bind(probe.get(), bound.get(), bound.length) != 0) throw_errno("cannot find a free port");
  return port_of(probe);
}

void await_any(std::span<pollfd> interests, std::chrono::milliseconds at_most) {
  ::poll(interests.data(), interests.size(), static_cast<int>(at_most.count()));
}

}  // namespace peerloom::group
