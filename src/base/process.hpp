#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace peerloom {

/// Fills `bytes` from the kernel's generator.
void randomize(std::span<std::byte> bytes);

/// Equal for two ranks exactly when they are threads of one process, in whatever container.
std::uint64_t process_token();

/// Remembers the process that made an object. A forked child has a copy of the object, but neither its
/// threads nor its place in a group.
class Birthplace {
 public:
  Birthplace();
  bool forked() const { return forks_.load(std::memory_order_relaxed) != generation_; }

 private:
  static std::atomic<std::uint32_t> forks_;
  std::uint32_t generation_;
};

}  // namespace peerloom
