#pragma once

#include <memory>

#include "execute/device/health.hpp"
#include "execute/device/lane.hpp"
#include "execute/device/relay.hpp"
#include "execute/device/window_tables.hpp"
#include "group/heap.hpp"

namespace peerloom::execute {

/// What all launches of one rank have in common.
struct Station {
  /// Collective.
  Station(group::Member& rank, group::SymmetricHeap& heap, backend::Accelerator& gpu, Stream own_stream,
          int ranks_per_device);

  detail::Identity identity() const;
  /// Collective, as part of `call`. No rank returns before all have the kernel, or all throw.
  backend::Kernel load(const std::string& source, const char* kernel_name, const group::Call& call);
  /// The kernel must begin with `follow_previous_kernel`.
  void launch(backend::Kernel kernel, backend::Grid grid, const void* parameter, Stream stream) const;
  void check();

  /// Runs `issue` on the lane, and throws if the group has failed before or, with no stream, after.
  template <class Issue>
  void enqueue(std::optional<Stream> stream, Lane::Order order, Issue&& issue) {
    check();
    if (relay) relay->expect_work();
    lane.enqueue(stream, order, issue);
    if (!stream) check();
  }

  group::Member& member;
  backend::Accelerator& accelerator;
  /// Where a block's threads would take turns, one thread with wide accesses does better.
  bool lone_thread;
  std::size_t scratch_bytes;
  /// How much staged data the device's cache keeps for this rank while a long message passes through it.
  std::size_t cached_bytes;
  std::size_t blocks;
  DeviceHealth health;
  Lane lane;
  std::shared_ptr<const group::Region> arena;
  WindowTables tables;
  /// Null on one host.
  std::unique_ptr<Relay> relay;
};

}  // namespace peerloom::execute
