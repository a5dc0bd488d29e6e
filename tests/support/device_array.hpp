#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "peerloom/group.hpp"

namespace peerloom::test {

template <class T>
void upload(Group& group, std::span<T> to, const std::vector<std::type_identity_t<T>>& values) {
  group.copy(to, values);
}

template <class T>
std::vector<T> download(Group& group, std::span<T> from) {
  std::vector<T> values(from.size());
  group.copy(values, from);
  return values;
}

/// Elements in plain memory of a group's device. It converts to a `View`.
template <class T>
class DeviceArray {
 public:
  DeviceArray(Group& group, const std::vector<T>& values)
      : group_(&group), buffer_(group.device().allocate(values.size() * sizeof(T))), size_(values.size()) {
    upload(group, span(), values);
  }

  T* data() const { return static_cast<T*>(buffer_.data()); }
  std::size_t size() const { return size_; }
  std::span<T> span() const { return {data(), size_}; }
  std::vector<T> values() const { return download(*group_, span()); }

 private:
  Group* group_;
  Buffer buffer_;
  std::size_t size_;
};

/// The sum of one value from each rank: the least that shows a group to work.
inline float sum_over(Group& group, float value) {
  const DeviceArray<float> element(group, {value});
  group.all_reduce(element, element);
  return element.values()[0];
}

}  // namespace peerloom::test
