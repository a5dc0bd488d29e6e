#include "group/socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/collective.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

struct Address {
  explicit Address(const std::string& name)
      : length(
            static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                   name.copy(&unix_address.sun_path[1], sizeof unix_address.sun_path - 1))) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&unix_address); }

  sockaddr_un unix_address{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length;
};

/// A message with room for a descriptor per rank.
struct Envelope {
  Envelope(void* data, std::size_t bytes) : body{data, bytes} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_ranks * sizeof(int))> control{};
  iovec body;
  msghdr header{};
};

Socket::Outcome outcome_of_errno(const char* what) {
  // The last of these means that the user has too many descriptors in flight, which receivers will mend.
  if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return Socket::Outcome::again;
  if (errno == EPIPE || errno == ECONNRESET) return Socket::Outcome::closed;
  throw_errno(what);
}

}  // namespace

Socket Socket::create() {
  Descriptor fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) throw_errno("cannot create a Unix socket");
  return Socket(std::move(fd));
}

bool Socket::same_user() const {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == ::geteuid();
}

std::optional<Socket> Socket::listen(const std::string& name) {
  Socket socket = create();
  const Address address(name);
  if (::bind(socket.fd_.get(), address.get(), address.length) != 0) {
    if (errno == EADDRINUSE) return std::nullopt;
    throw_errno("cannot bind a Unix socket");
  }
  if (::listen(socket.fd_.get(), SOMAXCONN) != 0) throw_errno("cannot listen on a Unix socket");
  return socket;
}

std::optional<Socket> Socket::connect(const std::string& name) {
  Socket socket = create();
  const Address address(name);
  if (::connect(socket.fd_.get(), address.get(), address.length) != 0) {
    if (errno == ECONNREFUSED || errno == ENOENT || errno == EAGAIN || errno == EINTR) return std::nullopt;
    throw_errno("cannot connect to a Unix socket");
  }
  if (!socket.same_user()) throw Error("another user holds the socket at which this job's ranks meet");
  return socket;
}

std::optional<Socket> Socket::accept() const {
  Socket socket(Descriptor(::accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  if (!socket && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
    throw_errno("cannot accept a rank");
  if (!socket || !socket.same_user()) return std::nullopt;
  return socket;
}

bool Socket::has_hung_up() const {
  pollfd interest{.fd = fd_.get(), .events = 0, .revents = 0};
  return ::poll(&interest, 1, 0) > 0 && (interest.revents & POLLHUP) != 0;
}

Socket::Outcome Socket::send(std::span<const std::byte> message, std::span<const int> descriptors) const {
  Envelope envelope(const_cast<std::byte*>(message.data()), message.size());
  if (descriptors.empty()) {
    envelope.header.msg_controllen = 0;
  } else {
    envelope.header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  if (::sendmsg(fd_.get(), &envelope.header, MSG_NOSIGNAL) < 0)
    return outcome_of_errno("cannot send to a rank");
  return Outcome::done;
}

Socket::Outcome Socket::receive(std::span<std::byte> message, std::vector<Descriptor>& descriptors) const {
  Envelope envelope(message.data(), message.size());
  const ssize_t length = ::recvmsg(fd_.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (length < 0) return outcome_of_errno("cannot receive from a rank");
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      descriptors.emplace_back(fd);
    }
  }
  const bool whole =
      static_cast<std::size_t>(length) == message.size() && (envelope.header.msg_flags & MSG_TRUNC) == 0;
  return whole ? Outcome::done : Outcome::closed;
}

void Socket::poll(std::span<const Socket* const> sockets, std::chrono::milliseconds at_most) {
  std::vector<pollfd> watched;
  for (const Socket* socket : sockets)
    watched.push_back({.fd = socket->fd_.get(), .events = POLLIN, .revents = 0});
  ::poll(watched.data(), watched.size(), static_cast<int>(at_most.count()));
}

}  // namespace peerloom::group
