#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "peerloom/types.hpp"

namespace peerloom::kernel {

/// Devices of one backend, by index. It takes the same room and time however many it holds.
class DeviceSet {
 public:
  static constexpr int most = 512;

  DeviceSet() = default;
  DeviceSet(std::initializer_list<int> indices) {
    for (const int index : indices) add(index);
  }

  /// Throws an `InvalidArgument` past the limit.
  void add(int index);
  bool empty() const { return bits_.none(); }
  bool holds(int index) const { return index >= 0 && index < most && bits_[static_cast<std::size_t>(index)]; }
  bool covers(const DeviceSet& other) const { return (other.bits_ & ~bits_).none(); }
  std::vector<int> indices() const;
  /// "cuda devices {1, 2}".
  std::string describe(Backend backend) const;

 private:
  std::bitset<most> bits_;
};

}  // namespace peerloom::kernel
