#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backend/device.hpp"

namespace peerloom::group {

/// How the host reaches the memory of its rank's device, for the network. One thread uses it at a time.
class Landing : public backend::Resource {
 public:
  /// Whether the memory is a CUDA device's, which the host cannot address.
  virtual bool is_cuda() const = 0;

  /// These two take effect in the order of the calls. `data` may be reused at once.
  virtual void write(std::byte* to, std::span<const std::byte> data) = 0;
  virtual void update(std::uint64_t* word, Signal op, std::uint64_t value) = 0;
  /// Returns when they have.
  virtual void settle() = 0;

  /// The start of `data`, as much as there is room for, in host memory that lasts until the next read.
  virtual std::span<const std::byte> read(std::span<const std::byte> data) = 0;
};

/// For memory that the host can address.
std::unique_ptr<Landing> make_host_landing();

}  // namespace peerloom::group
