// The library's kernels as an Intel GPU would get them: whole work-groups, and the host's clock.

#include <gmock/gmock.h>

#include <atomic>

#include "algorithms/catalog.hpp"
#include "backend/compiler.hpp"
#include "backend/device.hpp"
#include "backend/sycl/compiler.hpp"
#include "execute/device/emit.hpp"
#include "execute/device/sources.hpp"
#include "kernel/source.hpp"
#include "peerloom/device/detail/layout.hpp"
#include "support/fixture.hpp"

namespace peerloom::test {
namespace {

backend::Binary compile_for_gpu(const std::string& text) {
  Source source = kernel::library_source(Backend::sycl, "kernel", text);
  source.headers.assign(kernel::device_headers().begin(), kernel::device_headers().end());
  return backend::compiler(Backend::sycl).compile(source, backend::sycl::portable_target);
}

TEST(GpuKernels, CompileWithoutWarningsOrAssembly) {
  const auto all_reduce = [](const char* name, DataType type) {
    const plan::Plan plan = algorithms::find(Collective::all_reduce, name).build(4);
    return execute::emit_kernel(plan, 0, type, Reduce::average);
  };
  for (const std::string& text :
       {all_reduce("one_shot_packets", DataType::float16), all_reduce("two_shot_direct", DataType::float32),
        all_reduce("two_shot_staged", DataType::float8_e4m3), std::string(execute::exchange_source),
        std::string(execute::halo_source), std::string(execute::short_halo_source)}) {
    const backend::Binary binary = compile_for_gpu(text);
    EXPECT_EQ(binary.kernels.size(), 1U);
    EXPECT_EQ(binary.log, "");
    EXPECT_EQ(binary.code.find("SPV_INTEL_inline_assembly"), std::string::npos);
  }
}

TEST(GpuKernels, CopyAsAWorkGroupAndTimeOutByTheHostsClock) {
  backend::Accelerator& on = *backend::open(Backend::sycl, 0).accelerator();
  const auto queue = on.create_queue();
  const auto arena = on.allocate(detail::arena::halves);
  on.clear_new(*arena, queue->stream());
  const auto mailbox = std::static_pointer_cast<detail::Mailbox>(on.host_memory(sizeof(detail::Mailbox)));
  const auto bytes = std::static_pointer_cast<char>(on.host_memory(4 * kib));
  const auto word = std::static_pointer_cast<detail::u64>(on.host_memory(sizeof(detail::u64)));
  std::fill_n(bytes.get(), 2'001, 'x');
  mailbox->clock_ns = 1;
  mailbox->timeout_ns = 1'000;

  detail::Transfer transfer{};
  transfer.self = {reinterpret_cast<char*>(arena->bytes().data()), mailbox.get(), 0, 1};
  transfer.from = bytes.get();
  transfer.to = bytes.get() + 2'048;
  transfer.bytes = 2'001;
  transfer.word = word.get();
  transfer.action = detail::Transfer::wait;
  transfer.compare = static_cast<decltype(transfer.compare)>(Compare::greater);
  const backend::Kernel kernel = on.load(compile_for_gpu(execute::transfer_source), {}).kernels.at(0);
  on.launch(kernel, {1, detail::most_threads}, &transfer, queue->stream());

  const auto faulted = [&] { return std::atomic_ref(mailbox->faulted).load() != 0; };
  linger();
  EXPECT_FALSE(faulted());
  EXPECT_TRUE(
      eventually([&] { return std::atomic_ref(mailbox->clock_ns).fetch_add(1'000) != 0 && faulted(); }));
  std::atomic_ref(*word).store(1);
  on.synchronize(queue->stream());
  EXPECT_EQ(mailbox->fault.kind, detail::Fault::signal_timeout);
  EXPECT_EQ(std::string(transfer.to), std::string(2'001, 'x'));
}

}  // namespace
}  // namespace peerloom::test
