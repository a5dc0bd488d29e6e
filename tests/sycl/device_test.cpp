#include "backend/device.hpp"

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <thread>

#include "backend/compiler.hpp"
#include "peerloom/error.hpp"
#include "support/job.hpp"
#include "sycl/kernels.hpp"

namespace peerloom::test {
namespace {

using backend::Accelerator;
using testing::ElementsAre;

Accelerator& device() { return *backend::open(Backend::sycl, 0).accelerator(); }

backend::Binary compile(const Source& source) {
  return backend::compiler(Backend::sycl).compile(source, device().target());
}

template <class... Values>
void launch(Accelerator& on, backend::Kernel kernel, const Grid& grid, Stream stream,
            const Values&... values) {
  on.launch(kernel, grid, std::array<const void*, sizeof...(Values)>{static_cast<const void*>(&values)...},
            stream);
}

/// Integers in USM.
class Integers {
 public:
  Integers(Accelerator& owner, std::size_t count)
      : owner_(owner), memory_(owner.allocate_for_threads(count * sizeof(int))), count_(count) {
    owner.clear_new(*memory_, {});
  }
  int* data() const { return reinterpret_cast<int*>(memory_->bytes().data()); }
  std::vector<int> values() const {
    std::vector<int> copied(count_, -1);
    owner_.copy(copied.data(), data(), count_ * sizeof(int), {});
    owner_.synchronize({});
    return copied;
  }

 private:
  Accelerator& owner_;
  std::shared_ptr<backend::Memory> memory_;
  std::size_t count_;
};

const backend::Binary& adder() {
  static const backend::Binary binary = compile(kernels(R"(
    struct Term { char unused; struct { int* to; int amount; } inner; };
    KERNEL add(Term term, int unused, int* more) { *term.inner.to += term.inner.amount + *more; })"));
  return binary;
}

/// Adds `amount` and the second integer to the first.
void add(Accelerator& on, backend::Kernel kernel, const Integers& integers, int amount, Stream stream = {}) {
  struct Term {
    char unused;
    int* to;
    int amount;
  };
  launch(on, kernel, {}, stream, Term{0, integers.data(), amount}, 0, integers.data() + 1);
  on.synchronize(stream);
}

TEST(SyclDevice, CopiesBothWaysAndPassesNestedStructs) {
  const Integers integers(device(), 2);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(integers.data()) % 4096, 0U);
  const std::array start{100, 20};
  device().copy(integers.data(), start.data(), sizeof start, {});
  add(device(), device().load(adder(), {}).kernels.at(0), integers, 3);
  EXPECT_THAT(integers.values(), ElementsAre(123, 20));
}

TEST(SyclDevice, ReloadsNativeCodeAndGoesBackToSpirvIfItIsRefused) {
  if (device().native_target().empty()) GTEST_SKIP() << "this device keeps its own native code";
  const Integers integers(device(), 2);
  const backend::Module again = device().load(adder(), device().load(adder(), {}).native_code);
  EXPECT_EQ(again.native_code, "");
  add(device(), again.kernels.at(0), integers, 1);
  const backend::Module refused = device().load(adder(), "of another driver");
  EXPECT_NE(refused.native_code, "");
  add(device(), refused.kernels.at(0), integers, 10);
  EXPECT_THAT(integers.values(), ElementsAre(11, 0));
}

TEST(SyclDevice, OneBinaryRunsOnFourSubDevices) {
  std::vector<backend::Device*> parts;
  while (parts.size() < 4) std::ranges::copy(device().partition(1), std::back_inserter(parts));
  parts.resize(4);
  for (backend::Device* part : parts) {
    EXPECT_EQ(&backend::open(Backend::sycl, part->index()), part);
    EXPECT_GE(part->index(), backend::device_count(Backend::sycl));
    Accelerator& on = *part->accelerator();
    EXPECT_EQ(on.compute_units(), 1);
    const Integers integers(on, 2);
    const backend::Kernel kernel = on.load(adder(), {}).kernels.at(0);
    const std::array queues{on.create_queue(), on.create_queue()};
    for (const auto& queue : queues) add(on, kernel, integers, part->index(), queue->stream());
    EXPECT_THAT(integers.values(), ElementsAre(2 * part->index(), 0));
    EXPECT_THROW(on.synchronize(device().default_stream()), InvalidArgument);
  }
  EXPECT_THROW(device().partition(device().compute_units() + 1), InvalidArgument);
}

TEST(SyclDevice, RunsKernelsThatUseSyclItself) {
  const backend::Binary binary = compile({.text = R"(
    #include <sycl/sycl.hpp>
    #include <sycl/ext/oneapi/work_group_scratch_memory.hpp>
    #include <cmath>
    namespace oneapi = sycl::ext::oneapi;
    SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<3>))
    void mirror(int* to, float zero) {
      const auto item = oneapi::this_work_item::get_nd_item<3>();
      int* shared = static_cast<int*>(oneapi::experimental::get_work_group_scratch_memory());
      const float one = oneapi::bfloat16(std::cos(zero));
      shared[item.get_local_linear_id()] = int(one) * (item.get_global_id(1) * 10 + item.get_global_id(2));
      sycl::group_barrier(item.get_group());
      to[item.get_global_linear_id()] = shared[item.get_local_range(2) - 1 - item.get_local_id(2)];
    })"});
  ASSERT_EQ(binary.kernels.at(0).parameters.size(), 2U);
  const Integers integers(device(), 6);
  const backend::Kernel kernel = device().load(binary, {}).kernels.at(0);
  launch(device(), kernel, {.blocks = {1, 2}, .threads = 3, .shared_bytes = 12}, {}, integers.data(), 0.0F);
  EXPECT_THAT(integers.values(), ElementsAre(2, 1, 0, 12, 11, 10));
  EXPECT_THROW(launch(device(), kernel, {.threads = 1 << 20}, {}, integers.data(), 0.0F), InvalidArgument);
}

/// Each of its kernels counts itself in, and waits until `goal` have been counted.
backend::Kernel meeting() {
  static const backend::Kernel kernel = device()
                                            .load(compile(kernels(R"(
    KERNEL meet(unsigned long* count, unsigned long goal) {
      auto* word = (__attribute__((opencl_global)) unsigned long*)count;
      __spirv_AtomicIAdd(word, 0, 0, 1UL);
      while (__spirv_AtomicLoad(word, 0, 0) < goal) {}
    })")),
                                                  {})
                                            .kernels.at(0);
  return kernel;
}

TEST(SyclDevice, RunsAsManyQueuesAtOnceAsItSays) {
  const auto page = std::static_pointer_cast<std::uint64_t>(device().host_memory(4096));
  const std::atomic_ref count(*page);
  std::vector<std::unique_ptr<backend::Queue>> queues(std::min(device().concurrency().queues, 6));
  for (auto& queue : queues) queue = device().create_queue();
  for (auto& queue : queues) launch(device(), meeting(), {}, queue->stream(), page.get(), queues.size());
  // With no host thread waiting on a queue, which would lend the device a hand.
  EXPECT_TRUE(eventually([&] { return count == queues.size(); }));
  count = queues.size();
  for (auto& queue : queues) device().synchronize(queue->stream());
}

TEST(SyclDevice, AnEventOrdersTwoQueues) {
  const auto page = std::static_pointer_cast<std::uint64_t>(device().host_memory(4096));
  const std::atomic_ref count(*page);
  const std::array queues{device().create_queue(), device().create_queue()};
  const auto event = device().create_event();
  EXPECT_TRUE(event->reached());
  for (const int first : {0, 1}) {
    count = 0;
    launch(device(), meeting(), {}, queues.at(first)->stream(), page.get(), std::uint64_t{100});
    event->record(queues.at(first)->stream());
    event->hold(queues.at(1 - first)->stream());
    launch(device(), meeting(), {}, queues.at(1 - first)->stream(), page.get(), std::uint64_t{0});
    EXPECT_TRUE(eventually([&] { return count != 0; }));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_EQ(count.exchange(100), 1U);
    device().synchronize(queues.at(1 - first)->stream());
    EXPECT_TRUE(event->reached());
    EXPECT_EQ(count.load(), 101U);
  }
}

}  // namespace
}  // namespace peerloom::test
