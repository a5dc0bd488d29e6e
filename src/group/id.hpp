#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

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
  std::array<std::uint64_t, 8> unused{};

  /// Throws `InvalidArgument` if `Id::create` did not make the id.
  static Credentials of(const Id& id);
};

/// The id on which all ranks of a launcher's job arrive without talking.
Id id_of_job(std::string_view job);

}  // namespace peerloom::group
