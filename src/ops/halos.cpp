#include "ops/halos.hpp"

#include <algorithm>

namespace peerloom::ops {

std::weak_ptr<Halo> Halos::add(std::shared_ptr<Halo> halo) {
  const std::scoped_lock lock(mutex_);
  return live_.emplace_back(std::move(halo));
}

void Halos::release(const Halo& halo) {
  {
    const std::scoped_lock lock(mutex_);
    const auto entry = std::ranges::find(live_, &halo, &std::shared_ptr<Halo>::get);
    released_.push_back(std::move(*entry));
    live_.erase(entry);
  }
  sweep();
}

void Halos::sweep() {
  const std::scoped_lock lock(mutex_);
  if (!released_.empty() && idle_()) released_.clear();
}

}  // namespace peerloom::ops
