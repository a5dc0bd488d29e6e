#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "group/shmem/abi.hpp"
#include "peerloom/detail/shmem.hpp"
#include "peerloom/options.hpp"

namespace peerloom::group::shmem {

enum class Phase : std::uint8_t { fresh, running, ended };

/// A SHMEM library: all that differs between the three.
struct Api {
  std::string_view name;
  /// The file that it was loaded from.
  std::string origin;
  /// The variable that sets the size of its heap.
  std::string_view size_variable;
  detail::ShmemCalls calls;

  std::function<Phase()> phase;
  /// Empty where the launcher tells the library who its PEs are.
  std::function<nvidia::UniqueId(bool one_host)> make_id{};
  /// Collective over all PEs. The arguments count only where there is `make_id`.
  std::function<void(const nvidia::UniqueId& id, int rank, int size)> start{};
  /// Whether an address is in this PE's symmetric memory. Empty if the library cannot tell.
  std::function<bool(const void* address)> holds{};
  /// The step by which the heap takes more of the device's memory, or 0 if it has a fixed size.
  std::size_t growth = 0;
};

/// The one backend that can use the memory of a SHMEM heap.
Backend backend_of(Heap heap);

/// Loads the library, and does not start it. Throws `Unavailable` with the reason.
Api load(Heap heap);

}  // namespace peerloom::group::shmem
