#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace peerloom::backend {

/// What `Accelerator::host_memory` hands out. It must outlive all that it has given.
class SparePages {
 public:
  /// Zeroed. `allocate()` gives new memory if none of that size is spare.
  template <class Allocate>
  std::shared_ptr<void> take(std::size_t bytes, const Allocate& allocate) {
    std::unique_lock lock(mutex_);
    std::vector<void*>& spares = by_size_[bytes];
    if (spares.empty()) spares.push_back(allocate());
    void* const start = spares.back();
    spares.pop_back();
    lock.unlock();
    return {std::memset(start, 0, bytes), [this, &spares](void* spare) {
              const std::scoped_lock relock(mutex_);
              spares.push_back(spare);
            }};
  }

 private:
  std::mutex mutex_;
  std::map<std::size_t, std::vector<void*>> by_size_;
};

}  // namespace peerloom::backend
