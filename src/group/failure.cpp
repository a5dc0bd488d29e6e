#include "group/failure.hpp"

#include <fmt/format.h>

#include <new>

#include "base/collective.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom {

GroupFailure::GroupFailure(const std::string& message, const std::vector<int>& ranks) : Error(message) {
  for (const int rank : ranks) ranks_ |= rank < max_ranks ? group::set_of(rank) : 0;
}

std::vector<int> GroupFailure::ranks() const { return group::ranks_in(ranks_); }

}  // namespace peerloom

namespace peerloom::group {

Failure::Failure(Kind failure_kind, std::string_view message, std::uint64_t set)
    : culprits(set), kind(failure_kind) {
  message.copy(text.data(), text.size() - 1);
}

Failure Failure::caught(int rank) {
  const auto blame = [rank](Kind as, const std::exception& error) {
    return Failure(as, fmt::format("rank {}: {}", rank, error.what()));
  };
  try {
    throw;
  } catch (const GroupFailure&) {
    throw;
  } catch (const InvalidArgument& error) {
    return blame(Kind::invalid_argument, error);
  } catch (const Unavailable& error) {
    return blame(Kind::unavailable, error);
  } catch (const OutOfMemory& error) {
    return blame(Kind::out_of_memory, error);
  } catch (const std::bad_alloc& error) {
    return blame(Kind::out_of_memory, error);
  } catch (const std::exception& error) {
    return blame(Kind::other, error);
  }
}

Failure Failure::in_start_up(int rank) {
  try {
    throw;
  } catch (const Timeout& error) {
    return {Kind::timeout, error.what(), set_of(error.ranks())};
  } catch (const Mismatch& error) {
    return {Kind::mismatch, error.what()};
  } catch (const GroupFailure& error) {
    return {Kind::peer_lost, error.what(), set_of(error.ranks())};
  } catch (const std::exception& error) {
    return {Kind::peer_lost, fmt::format("rank {} could not join: {}", rank, error.what()), set_of(rank)};
  } catch (...) {
    return {Kind::peer_lost, fmt::format("rank {} could not join", rank), set_of(rank)};
  }
}

Failure Failure::death(std::span<const int> ranks) {
  return {Kind::peer_lost, format_ranks(ranks) + " died, or exited without closing the group", set_of(ranks)};
}

void Failure::raise() const {
  const std::string_view all(text.data(), text.size());
  const std::string message(all.substr(0, all.find('\0')));
  switch (kind) {
    case Kind::invalid_argument: throw InvalidArgument(message);
    case Kind::unavailable: throw Unavailable(message);
    case Kind::out_of_memory: throw OutOfMemory(message);
    case Kind::device: throw GroupFailure(message, ranks_in(culprits));
    case Kind::timeout: throw Timeout(message, ranks_in(culprits));
    case Kind::peer_lost: throw PeerLost(message, ranks_in(culprits));
    case Kind::mismatch: throw Mismatch(message);
    case Kind::aborted: throw Aborted(message, ranks_in(culprits));
    case Kind::none:
    case Kind::other: break;
  }
  throw Error(message);
}

}  // namespace peerloom::group
