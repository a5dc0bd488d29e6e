#include "group/hosts/address.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

std::optional<Address> address_in(const sockaddr* socket_address) {
  if (socket_address == nullptr) return std::nullopt;
  if (socket_address->sa_family == AF_INET) {
    return Address::of_v4(&reinterpret_cast<const sockaddr_in*>(socket_address)->sin_addr);
  }
  if (socket_address->sa_family != AF_INET6) return std::nullopt;
  const in6_addr& v6 = reinterpret_cast<const sockaddr_in6*>(socket_address)->sin6_addr;
  // Such an address means nothing without the name of the caller's interface.
  if (IN6_IS_ADDR_LINKLOCAL(&v6)) return std::nullopt;
  Address address;
  std::memcpy(address.bytes.data(), &v6, sizeof v6);
  return address;
}

}  // namespace

Address Address::of_v4(const void* four_bytes) {
  Address address;
  std::ranges::copy(v4_prefix, address.bytes.begin());
  std::memcpy(&address.bytes[v4_prefix.size()], four_bytes, 4);
  return address;
}

Address Address::loopback() { return of_v4(std::array<std::uint8_t, 4>{127, 0, 0, 1}.data()); }

bool Address::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

bool Address::is_loopback() const {
  return is_v4() ? bytes[v4_prefix.size()] == 127
                 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

std::string Endpoint::describe() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool v4 = address.is_v4();
  ::inet_ntop(v4 ? AF_INET : AF_INET6, &address.bytes[v4 ? v4_prefix.size() : 0], text.data(), text.size());
  return HostAndPort{text.data(), port}.describe();
}

std::vector<Address> own_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("cannot list this host's network addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<Address> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<Address> address = address_in(entry->ifa_addr);
    if (address && !address->is_loopback() && (entry->ifa_flags & IFF_UP) != 0) addresses.push_back(*address);
  }
  if (addresses.empty()) return {Address::loopback()};
  std::ranges::stable_partition(addresses, &Address::is_v4);
  return addresses;
}

HostAndPort HostAndPort::parse(std::string_view what, std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  std::uint16_t port = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (colon == std::string_view::npos || host.empty() || error != std::errc() || stop != digits.end() ||
      port == 0 || (!bracketed && host.find(':') != std::string_view::npos)) {
    throw InvalidArgument(fmt::format(
        "{} takes ADDRESS:PORT with a port from 1 to 65535, such as node0:29400 or [fd00::1]:29400, not {}",
        what, quote(text)));
  }
  return {std::string(host), port};
}

std::string HostAndPort::describe() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

std::vector<Endpoint> HostAndPort::resolve() const {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &wanted, &first); error != 0) {
    throw InvalidArgument(
        fmt::format("cannot find the address of {}: {}", quote(host), ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const std::optional<Address> address = address_in(entry->ai_addr))
      endpoints.push_back({*address, port});
  }
  if (endpoints.empty()) throw InvalidArgument(fmt::format("{} has only link-local addresses", quote(host)));
  return endpoints;
}

bool HostAndPort::is_loopback() const {
  Address address;
  if (in_addr v4{}; ::inet_pton(AF_INET, host.c_str(), &v4) == 1) return Address::of_v4(&v4).is_loopback();
  return ::inet_pton(AF_INET6, host.c_str(), address.bytes.data()) == 1 && address.is_loopback();
}

}  // namespace peerloom::group
