#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "peerloom/error.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

/// Where symmetric memory comes from: the device, or the SHMEM library of the CPU, CUDA or SYCL backend.
enum class Heap : std::uint8_t { native, openshmem, nvshmem, ishmem };

enum class LogLevel : std::uint8_t { off, warning, info, debug };

/// Which plans tuning may choose for a reduction.
enum class ReductionOrder : std::uint8_t {
  /// Only those that give the bits that the untuned call gives.
  fixed,
  /// Any, so that a result's last bits may depend on the message's size and on the tuning file.
  any,
};

/// How a group is set up. What is left empty comes from the environment, or else has the default shown.
struct Options {
  /// `PEERLOOM_BACKEND`; cpu.
  std::optional<Backend> backend{};
  /// The local rank modulo the number of devices.
  std::optional<int> device{};
  /// `PEERLOOM_HEAP`; native.
  std::optional<Heap> heap{};
  /// How long any wait for a peer may last. `PEERLOOM_TIMEOUT`; 600 s.
  std::optional<std::chrono::duration<double>> timeout{};
  /// `PEERLOOM_LOG`; warning.
  std::optional<LogLevel> log{};
  /// This rank's staging area for plain buffers, at least 1 MiB. The group uses the smallest of its ranks'.
  /// Up to 8 MiB on the CPU and 32 MiB on a GPU.
  std::optional<std::size_t> staging_bytes{};
  /// The most thread blocks that one call launches. The group uses the smallest of its ranks'.
  std::optional<int> max_blocks{};
  /// Called once, on a thread of the library's, when the group fails. It must not destroy the group.
  std::function<void(const Error&)> on_failure{};
  /// Where compiled kernels are kept. `PEERLOOM_CACHE_DIR`; peerloom under XDG's cache directory.
  std::optional<std::string> cache_dir{};
  /// The most that they take there; with 0, none is kept. `PEERLOOM_CACHE_BYTES`; 256 MiB.
  std::optional<std::size_t> cache_bytes{};
  /// Makes the ranks of one machine behave as if they were on several hosts, joined by loopback: the ranks of
  /// each host, such as {3, 1}, or one number for every host. `PEERLOOM_POSE_HOSTS`; none.
  std::vector<int> pose_hosts{};
  /// What the ranks of a job across hosts prove to each other, under torchrun and `peerloom run` and by hand.
  /// `PEERLOOM_SECRET`; none.
  std::optional<std::string> secret{};
  /// ADDRESS:PORT at which rank 0 of such a job awaits the others. `PEERLOOM_STORE`; MASTER_ADDR and the port
  /// after MASTER_PORT.
  std::optional<std::string> store{};
  /// A file that `peerloom tune` has written, or "" for none. The group uses rank 0's. `PEERLOOM_TUNING`;
  /// none.
  std::optional<std::string> tuning{};
  /// It is `any` for the group only if it is for all ranks. `PEERLOOM_REDUCTION_ORDER`; fixed.
  std::optional<ReductionOrder> reduction_order{};
  /// A file to which the rank adds its calls, for Perfetto, or "" for none. `PEERLOOM_TRACE`; none.
  std::optional<std::string> trace{};
};

}  // namespace peerloom
