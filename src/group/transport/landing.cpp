#include "group/transport/landing.hpp"

#include <atomic>
#include <cstring>

#include "base/arithmetic.hpp"

namespace peerloom::group {
namespace {

class HostLanding final : public Landing {
 public:
  void write(std::byte* to, std::span<const std::byte> data) override {
    constexpr std::size_t word = sizeof(std::uint64_t);
    if (data.size() > 16 * word || (address_of(to) | data.size()) % word != 0) {
      std::memcpy(to, data.data(), data.size());
      return;
    }
    // This may be a kernel's header, each of whose words is polled.
    for (std::size_t at = 0; at < data.size(); at += word) {
      std::uint64_t value = 0;
      std::memcpy(&value, &data[at], word);
      update(reinterpret_cast<std::uint64_t*>(to + at), Signal::set, value);
    }
  }

  // Both pair with the acquiring loads of whatever waits for the word.
  void update(std::uint64_t* word, Signal op, std::uint64_t value) override {
    if (op == Signal::set) {
      std::atomic_ref(*word).store(value, std::memory_order_release);
    } else {
      std::atomic_ref(*word).fetch_add(value, std::memory_order_release);
    }
  }

  void settle() override {}
  std::span<const std::byte> read(std::span<const std::byte> data) override { return data; }
};

}  // namespace

Space space_of(backend::Device& device) {
  if (!backend::is_gpu(device)) return Space::host;
  return device.backend() == Backend::cuda ? Space::cuda : Space::hidden;
}

std::unique_ptr<Landing> make_host_landing() { return std::make_unique<HostLanding>(); }

}  // namespace peerloom::group
