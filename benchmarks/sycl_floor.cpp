// The least that a call on SYCL can cost: an empty kernel, launched and waited for with SYCL's own calls.
// It prints JSON in the form of `peerloom bench --json`.

#include <fmt/core.h>
#include <sycl/kernel_bundle.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>

#include <algorithm>
#include <chrono>
#include <span>
#include <vector>

#include "backend/compiler.hpp"

namespace {

namespace extension = sycl::ext::oneapi::experimental;
using peerloom::Backend;

/// Peerloom only finds the compiler, since this program is not built by icpx.
sycl::kernel empty_kernel(const sycl::queue& queue) {
  const peerloom::backend::Binary binary =
      peerloom::backend::compiler(Backend::sycl)
          .compile(
              {.text =
                   R"([[__sycl_detail__::add_ir_attributes_function("sycl-nd-range-kernel", 1)]] void empty() {})"},
              "spir64");
  const auto bytes = std::as_bytes(std::span(binary.code));
  auto source = extension::create_kernel_bundle_from_source(
      queue.get_context(), extension::source_language::spirv, std::vector(bytes.begin(), bytes.end()));
  return extension::build(source).ext_oneapi_get_kernel(binary.kernels.at(0).symbol);
}

}  // namespace

int main() try {
  sycl::queue queue{sycl::property::queue::in_order()};
  const sycl::kernel kernel = empty_kernel(queue);
  std::vector<double> times(5000);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    queue.submit([&](sycl::handler& handler) { handler.parallel_for(sycl::nd_range<1>(1, 1), kernel); });
    queue.wait();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  fmt::print("{{\"rows\": [{{\"bytes\": 0, \"time_us\": {}, \"wrong\": 0}}]}}\n", times[times.size() / 2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "sycl_floor: {}\n", error.what());
  return 1;
}
