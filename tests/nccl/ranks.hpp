#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <vector>

#include "../../nccl/abi.hpp"
#include "peerloom/device.hpp"

namespace peerloom::nccl::test {

inline constexpr Result ok = Result::success;

inline Backend backend = Backend::cpu;

/// One rank's communicator, and a stream for it.
struct Rank {
  int rank = 0;
  Comm comm = nullptr;
  void* stream = nullptr;

  /// Waits for the rank's calls, and returns their failure.
  Result wait() const { return ncclCommFinalize(comm); }
};

/// A stream that lasts. Ranks that share a GPU must not share one.
void* stream_number(int number);

/// Elements in memory from `ncclMemAlloc`.
template <class T>
class Array {
 public:
  Array(std::initializer_list<T> values) : Array(std::vector<T>(values)) {}
  explicit Array(const std::vector<T>& values) : count_(values.size()) {
    EXPECT_EQ(ncclMemAlloc(&data_, count_ * sizeof(T)), ok);
    Device(backend).copy(view(), values);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { EXPECT_EQ(ncclMemFree(data_), ok); }

  T* at(std::size_t index = 0) const { return static_cast<T*>(data_) + index; }
  std::vector<T> values() const {
    std::vector<T> values(count_);
    Device(backend).copy(values, view());
    return values;
  }

 private:
  View view() const { return {data_, count_, data_type_of<T>()}; }

  void* data_ = nullptr;
  std::size_t count_;
};

class Nccl : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  /// One thread has made them all.
  static std::vector<Rank> init_all(int size);
  /// Runs each rank on a thread, and then destroys their communicators.
  static void run(int size, const std::function<void(const Rank&)>& body);
};

inline testing::Matcher<const char*> says(const std::string& phrase) { return testing::HasSubstr(phrase); }

}  // namespace peerloom::nccl::test
