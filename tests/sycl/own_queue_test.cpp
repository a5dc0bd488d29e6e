// A program that has SYCL queues and USM of its own.

#include <sycl/platform.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

#include <array>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(OwnQueue, (std::array{sycl_threads, sycl_processes}));
PEERLOOM_RANK_SUITE(OwnQueueOfThreads, std::array{sycl_threads});

const sycl::property::queue::in_order in_order;

sycl::queue& default_queue() {
  return *static_cast<sycl::queue*>(Device(Backend::sycl).default_stream().native);
}

sycl::queue new_queue() { return {default_queue().get_context(), default_queue().get_device(), in_order}; }

TEST_P(OwnQueue, OrdersACallBetweenTheProgramsOwnWorkOnItsOwnMemory) {
  run(2, [](Group& group) {
    constexpr std::size_t count = 100'003;
    // Made as any SYCL program would, without asking Peerloom for a context.
    sycl::queue queue(default_queue().get_device(), in_order);
    const auto release = [&](float* memory) { sycl::free(memory, queue); };
    const std::unique_ptr<float, decltype(release)> memory(sycl::malloc_device<float>(count, queue), release);
    const std::span data(memory.get(), count);
    for (const float value : {1.0F, 5.0F}) {
      const std::vector<float> given(count, value + static_cast<float>(group.rank()));
      std::vector<float> result(count);
      queue.memcpy(data.data(), given.data(), data.size_bytes());
      group.all_reduce(data, data, Reduce::sum, {.stream = Stream{&queue}});
      queue.memcpy(result.data(), data.data(), data.size_bytes());
      queue.wait();
      EXPECT_EQ(result, std::vector<float>(count, 2 * value + 1));
    }
  });
}

TEST_P(OwnQueueOfThreads, ServesTheManualsExample) {
  const std::size_t count = 5;
#include "manual/sycl_1.inc"
  EXPECT_EQ(download(world, data), std::vector<float>(count, 1));
  sycl::free(data.data(), queue);
}

TEST_P(OwnQueue, ACallWithNoStreamFollowsTheDefaultQueue) {
  run(2, [](Group& group) {
    const DeviceArray<float> data(group, {0});
    group.all_reduce(data, data);
    const float one = 1;
    default_queue().submit([](sycl::handler& handler) { handler.host_task([] { linger(); }); });
    default_queue().memcpy(data.data(), &one, sizeof one);
    group.all_reduce(data, data);
    EXPECT_EQ(data.values(), std::vector<float>{2});
  });
}

TEST_P(OwnQueue, IsRefusedIfOutOfOrderOrOfAnotherContext) {
  run(2, [](Group& group) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    const auto refused = [&](sycl::queue queue, const char* why) {
      return throws<InvalidArgument>(
          [&] { group.all_reduce(data, data, Reduce::sum, {.stream = Stream{&queue}}); }, {why});
    };
    if (group.rank() == 1) {
      const sycl::device device = default_queue().get_device();
      EXPECT_TRUE(refused(sycl::queue(device), "out of order"));
      EXPECT_TRUE(refused(sycl::queue(sycl::context(device), device, in_order), "another context"));
    }
    group.all_reduce(data, data);
    EXPECT_EQ(data.values(), std::vector<float>{4});
  });
}

TEST_P(OwnQueueOfThreads, ServesMoreRanksThanThereAreCores) {
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  run(std::min(cores + 3, 64), [&](Group& group) {
    sycl::queue queue = new_queue();
    for (int round = 0; round < 20; ++round) group.barrier(Stream{&queue});
    queue.wait();
    EXPECT_TRUE(group.status().ok());
  });
}

TEST_P(OwnQueue, OrdersACallBetweenHostTasks) {
  run(2, [](Group& group) {
    sycl::queue queue = new_queue();
    const auto release = [&](float* memory) { sycl::free(memory, queue); };
    const std::unique_ptr<float, decltype(release)> memory(sycl::malloc_host<float>(1, queue), release);
    const std::span data(memory.get(), 1);
    data[0] = 5;
    group.all_reduce(data, data);
    // One rank only, since a process's host tasks share a thread.
    if (group.rank() == 1) return group.all_reduce(data, data);
    float seen = 0;
    const auto on_host = [&](auto task) {
      queue.submit([&](sycl::handler& handler) { handler.host_task(task); });
    };
    on_host([&] {
      linger();
      data[0] = 1;
    });
    group.all_reduce(data, data, Reduce::sum, {.stream = Stream{&queue}});
    on_host([&] { seen = data[0]; });
    queue.wait();
    EXPECT_EQ(seen, 11);
  });
}

TEST_P(OwnQueueOfThreads, SymmetricMemoryIsUsmOfTheDefaultContext) {
  run(2, [](Group& group) {
    const Symmetric<float> memory = group.allocate<float>(10);
    EXPECT_EQ(sycl::get_pointer_type(memory.peer(1 - group.rank()).data(), default_queue().get_context()),
              sycl::usm::alloc::device);
  });
}

}  // namespace
}  // namespace peerloom::test
