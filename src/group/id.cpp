#include "group/id.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <span>

#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "group/hosts/connection.hpp"
#include "peerloom/error.hpp"

namespace peerloom {
namespace {

std::uint64_t digest(std::uint64_t seed, std::string_view text) {
  std::uint64_t state = scramble(seed);
  for (const char c : text) state = scramble(state + static_cast<unsigned char>(c) + 1);
  return state;
}

/// Equal where abstract Unix sockets are shared: in one network namespace of one running kernel.
std::uint64_t this_host() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  struct stat network {};
  if (boot.empty() || ::stat("/proc/thread-self/ns/net", &network) != 0) return 0;
  return digest(network.st_ino, boot);
}

}  // namespace

Id Id::create() {
  group::Credentials credentials;
  randomize(std::as_writable_bytes(std::span(credentials.name)));
  randomize(std::as_writable_bytes(std::span(credentials.secret)));
  credentials.origin = this_host();
  return std::bit_cast<Id>(credentials);
}

Id Id::create_for_hosts() {
  auto credentials = group::Credentials::of(create());
  credentials.port = group::free_port();
  std::span room(credentials.addresses.begin(), credentials.addresses.end());
  for (const group::Address& address : group::own_addresses()) {
    const std::span bytes = std::span(address.bytes).last(address.is_v4() ? 4 : 16);
    if (room.size() <= bytes.size()) break;
    room.front() = static_cast<std::uint8_t>(bytes.size());
    std::ranges::copy(bytes, room.begin() + 1);
    room = room.subspan(1 + bytes.size());
  }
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

bool Credentials::made_elsewhere() const {
  const std::uint64_t here = this_host();
  return origin != 0 && here != 0 && origin != here;
}

std::vector<Endpoint> Credentials::endpoints() const {
  std::vector<Endpoint> all;
  for (std::span<const std::uint8_t> rest = addresses; !rest.empty();) {
    const std::size_t length = rest.front();
    if ((length != 4 && length != 16) || length >= rest.size()) break;
    Address address = Address::of_v4(&rest[1]);
    if (length == 16) std::copy_n(&rest[1], length, address.bytes.begin());
    all.push_back({address, port});
    rest = rest.subspan(1 + length);
  }
  return all;
}

Id id_of_job(std::string_view job) {
  std::uint64_t seed = 0;
  Credentials credentials;
  for (std::uint64_t& word : credentials.name) word = digest(++seed, job);
  for (std::uint64_t& word : credentials.secret) word = digest(++seed, job);
  return std::bit_cast<Id>(credentials);
}

}  // namespace group
}  // namespace peerloom
