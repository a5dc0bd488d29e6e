#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace peerloom::group {

/// An IP address. One of version 4 is mapped into version 6.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  static Address of_v4(const void* four_bytes);
  static Address loopback();

  bool is_v4() const;
  bool is_loopback() const;
  bool operator==(const Address&) const = default;
};

struct Endpoint {
  Address address;
  std::uint16_t port = 0;

  std::string describe() const;
};

/// The addresses by which another host might reach this one, those of version 4 first. Loopback if there
/// is no other.
std::vector<Address> own_addresses();

/// ADDRESS:PORT as a user writes it: a name, a version 4 address, or a version 6 address in brackets.
struct HostAndPort {
  std::string host;
  std::uint16_t port = 0;

  /// Throws an `InvalidArgument` that names `what`.
  static HostAndPort parse(std::string_view what, std::string_view text);
  std::string describe() const;
  /// Throws `InvalidArgument` if the name is unknown.
  std::vector<Endpoint> resolve() const;
  /// Only as a number: a host's own name often resolves to a loopback address on that host alone.
  bool is_loopback() const;
};

}  // namespace peerloom::group
