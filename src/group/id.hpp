#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "group/hosts/address.hpp"
#include "peerloom/id.hpp"

namespace peerloom::group {

/// What the 128 bytes of an `Id` hold.
struct Credentials {
  using Secret = std::array<std::uint64_t, 4>;

  std::array<char, 8> magic{'p', 'e', 'e', 'r', 'l', 'o', 'o', 'm'};
  std::uint64_t version = 1;
  /// Anyone on the host can see this, in the name of a socket.
  std::array<std::uint64_t, 2> name{};
  Secret secret{};
  /// Stands for the host that made the id. 0 if that is not known.
  std::uint64_t origin = 0;
  /// Where rank 0 listens, in an id for several hosts: each address is its length, 4 or 16, and its bytes.
  std::uint16_t port = 0;
  std::array<std::uint8_t, 54> addresses{};

  /// Throws `InvalidArgument` if `Id::create` did not make the id.
  static Credentials of(const Id& id);

  bool made_elsewhere() const;
  /// None in an id for one host.
  std::vector<Endpoint> endpoints() const;
};

/// The id on which all ranks of a launcher's job arrive without talking.
Id id_of_job(std::string_view job);

}  // namespace peerloom::group
