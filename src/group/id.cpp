#include "group/id.hpp"

#include <fmt/format.h>

#include <bit>
#include <span>

#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "peerloom/error.hpp"

namespace peerloom {

Id Id::create() {
  group::Credentials credentials;
  randomize(std::as_writable_bytes(std::span(credentials.name)));
  randomize(std::as_writable_bytes(std::span(credentials.secret)));
  return std::bit_cast<Id>(credentials);
}

namespace group {

Credentials Credentials::of(const Id& id) {
  const auto credentials = std::bit_cast<Credentials>(id);
  const Credentials expected;
  if (credentials.magic != expected.magic) {
    throw InvalidArgument(
        "this is not a group's id: make one with Id::create and pass on all of its 128 bytes");
  }
  if (credentials.version != expected.version) {
    throw InvalidArgument(fmt::format("the id is of version {}, and this Peerloom reads version {}",
                                      credentials.version, expected.version));
  }
  return credentials;
}

Id id_of_job(std::string_view job) {
  std::uint64_t seed = 0;
  const auto digest = [&] {
    std::uint64_t state = scramble(++seed);
    for (const char c : job) state = scramble(state + static_cast<unsigned char>(c) + 1);
    return state;
  };
  Credentials credentials;
  for (std::uint64_t& word : credentials.name) word = digest();
  for (std::uint64_t& word : credentials.secret) word = digest();
  return std::bit_cast<Id>(credentials);
}

}  // namespace group
}  // namespace peerloom
