#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/collective.hpp"

namespace peerloom::ops {

/// Where a group's ranks are, as far as the choice of an algorithm depends on it.
struct Setting {
  int ranks = 1;
  bool on_gpu = false;
  /// The most ranks that share one device.
  int ranks_per_device = 1;
  /// The ranks outnumber their cores.
  bool crowded = false;
  bool across_hosts = false;
};

/// What a built-in algorithm asks of a rank. Bytes are per byte of a block.
struct Demands {
  std::string_view algorithm;
  bool packets = false;
  /// It needs symmetric buffers, whose addresses must arrive first.
  bool direct = false;
  /// How many times in a row a rank waits for its peers' data.
  int trips = 1;
  /// To or from peers.
  double remote_bytes = 0;
  /// Read and written anywhere, packets apart.
  double accessed_bytes = 0;
};

/// The algorithms that can be a default on one host. All reduce in rank order.
std::vector<Demands> default_candidates(Collective collective, const Setting& setting);

/// An estimate in microseconds, less what all algorithms have in common.
double estimate(const Demands& demands, const Setting& setting, std::size_t block_bytes);

}  // namespace peerloom::ops
