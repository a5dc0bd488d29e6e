#include "execute/device/landing.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"

namespace peerloom::execute {
namespace {

class DeviceLanding final : public group::Landing {
 public:
  DeviceLanding(backend::Accelerator& gpu, backend::Kernel transfer, const detail::Identity& self)
      : gpu_(gpu),
        transfer_(transfer),
        self_(self),
        pinned_(gpu.host_memory(2 * room)),
        queue_(gpu.create_queue()) {}
  DeviceLanding(const DeviceLanding&) = delete;
  DeviceLanding& operator=(const DeviceLanding&) = delete;

  ~DeviceLanding() override {
    try {
      finish_writes();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device copies no more
    }
  }

  void write(std::byte* to, std::span<const std::byte> data) override {
    while (!data.empty()) {
      const std::size_t bytes = std::min(data.size(), room);
      if (used_ + bytes > room) finish_writes();
      std::memcpy(incoming() + used_, data.data(), bytes);
      gpu_.copy(to, incoming() + used_, bytes, queue_->stream());
      used_ += round_up(bytes, 64);
      to += bytes;
      data = data.subspan(bytes);
    }
  }

  void update(std::uint64_t* word, Signal op, std::uint64_t value) override {
    if (op == Signal::set)
      return write(reinterpret_cast<std::byte*>(word), std::as_bytes(std::span(&value, 1)));
    detail::Transfer parameter{};
    parameter.self = self_;
    parameter.word = reinterpret_cast<detail::u64*>(word);
    parameter.value = value;
    parameter.action = detail::Transfer::add;
    gpu_.launch(transfer_, {1, detail::warp_threads}, &parameter, queue_->stream());
    launched_ = true;
  }

  void settle() override { finish_writes(); }

  std::span<const std::byte> read(std::span<const std::byte> data) override {
    const std::span<std::byte> staged(incoming() + room, std::min(data.size(), room));
    gpu_.copy(staged.data(), data.data(), staged.size(), queue_->stream());
    launched_ = true;
    finish_writes();
    return staged;
  }

 private:
  /// For each direction.
  static constexpr std::size_t room = std::size_t{1} << 20;

  std::byte* incoming() const { return static_cast<std::byte*>(pinned_.get()); }

  void finish_writes() {
    if (used_ != 0 || launched_) gpu_.synchronize(queue_->stream());
    used_ = 0;
    launched_ = false;
  }

  backend::Accelerator& gpu_;
  backend::Kernel transfer_;
  detail::Identity self_;
  std::shared_ptr<void> pinned_;
  std::unique_ptr<backend::Queue> queue_;
  std::size_t used_ = 0;
  bool launched_ = false;
};

}  // namespace

std::unique_ptr<group::Landing> make_device_landing(backend::Accelerator& gpu, backend::Kernel transfer,
                                                    const detail::Identity& self) {
  return std::make_unique<DeviceLanding>(gpu, transfer, self);
}

}  // namespace peerloom::execute
