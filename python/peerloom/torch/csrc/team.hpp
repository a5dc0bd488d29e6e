#pragma once

#include <ATen/core/Tensor.h>

#include <mutex>
#include <optional>

#include "membership.hpp"
#include "peerloom/bundle.hpp"

namespace peerloom::adapter {

/// One step of PyTorch's signalling: a put, a wait, or with both a barrier among all ranks.
struct Signalling {
  int channel = 0;
  int peer = 0;
  bool puts = false;
  bool awaits = false;
  /// With 0, the group's.
  std::chrono::milliseconds timeout{};
};

/// The group behind the symmetric memory of one process group on one device.
class Team final : public Closable {
 public:
  /// Collective. `kernels` is the path of signal_pads.cu.
  Team(const Membership& membership, c10::Device device, const std::string& kernels);

  int rank() const { return rank_; }
  int size() const { return size_; }
  c10::Device device() const { return device_; }
  bool is_near(int peer) const { return hosts_[peer] == hosts_[rank_]; }

  /// Both are collective.
  Window allocate(std::size_t bytes);
  Window rendezvous(void* data, std::size_t bytes);
  /// Returns when it is done.
  void copy(void* to, const void* from, std::size_t bytes);
  /// On a device it is enqueued on the current stream, and a timeout is thrown by a later call.
  void signal(const Window& pads, const Signalling& step);

  void close() noexcept override;

 private:
  void signal_on_host(const Window& pads, const Signalling& step);
  void flip_on_host(std::uint32_t& word, std::uint32_t from, const Signalling& step, Clock::time_point start);
  void check();
  std::string describe_timeout(int channel, int peer, bool putting) const;

  Group group_;
  int rank_;
  int size_;
  std::vector<int> hosts_;
  c10::Device device_;
  std::optional<Kernel> kernel_;
  /// A word of pinned memory.
  at::Tensor verdict_;
  std::mutex mutex_;
};

}  // namespace peerloom::adapter
