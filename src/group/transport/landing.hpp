#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backend/device.hpp"

namespace peerloom::group {

/// Who can address a device's memory: the host, CUDA, or only a landing.
enum class Space : std::uint8_t { host, cuda, hidden };

Space space_of(backend::Device& device);

/// How the host reaches the memory of its rank's device, for the network. One thread uses it at a time.
class Landing : public backend::Resource {
 public:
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
