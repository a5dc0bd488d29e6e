#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace peerloom::ops {

class Halo;

/// Owns a rank's halos, so that none outlives its group, and none goes while a kernel uses its memory.
class Halos {
 public:
  /// `idle` says whether the device has finished all that was enqueued.
  explicit Halos(std::function<bool()> idle) : idle_(std::move(idle)) {}

  std::weak_ptr<Halo> add(std::shared_ptr<Halo> halo);
  /// Any thread may call these two, and neither waits.
  void release(const Halo& halo);
  void sweep();

 private:
  std::function<bool()> idle_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Halo>> live_;
  std::vector<std::shared_ptr<Halo>> released_;
};

}  // namespace peerloom::ops
