#include "ops/gemm/kernels.hpp"

#include <algorithm>
#include <list>

#include "backend/cuda/tensor_map.hpp"
#include "execute/device/loading.hpp"
#include "kernel/cache.hpp"
#include "kernel/source.hpp"
#include "ops/gemm/stand_in.hpp"

namespace peerloom::ops::gemm {
namespace {

namespace hopper = detail::gemm::hopper;

hopper::TensorMap map_of(const backend::Device& device, const Matrix& matrix, StandIn::Shape shape,
                         detail::u32 box_lines) {
  const bool deep = is_deep(matrix);
  const auto count = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  const std::uint64_t pitch = 2 * count(deep ? matrix.row : matrix.column);
  return backend::cuda::make_tensor_map(
      device, {.data = matrix.data,
               .extents = {count(deep ? shape.columns : shape.rows), count(deep ? shape.rows : shape.columns),
                           count(matrix.batch != 0 ? shape.batches : 1)},
               .strides = {pitch, matrix.batch != 0 ? 2 * count(matrix.batch) : pitch},
               .box = {hopper::box, box_lines, 1}});
}

}  // namespace

Chip chip_of(const backend::Accelerator& device) {
  const std::string target = device.target();
  return {
      .capability = device.backend() == Backend::cuda ? std::stoi(target.substr(target.find('_') + 1)) : 0,
      .compute_units = device.compute_units(),
      .lone_thread = !device.concurrency().threads};
}

backend::Kernel Kernels::kernel(const Variant& variant) {
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find(loaded_, variant, &std::pair<Variant, backend::Kernel>::first);
  if (known != loaded_.end()) return known->second;
  // A load waits for running kernels, which may be waiting for another thread's call.
  lock.unlock();
  kernel::Cache& cache = kernel::Cache::of(device_.backend());
  const Source source = kernel::library_source(device_.backend(), kernel_name, source_of(variant, plan_));
  const std::string target = device_.target() + (variant.engine == Variant::Engine::hopper ? "a" : "");
  const kernel::Bundle bundle =
      cache.load(cache.build_for_targets(source, {target}, settings_), {device_.index()}, settings_,
                 execute::gate_with_timeout(settings_.timeout));
  lock.lock();
  return loaded_.emplace_back(variant, bundle.entry(kernel_name, device_.index()).kernel).second;
}

void Kernels::launch(const Problem& problem, Stream stream) {
  const Variant variant = choose_variant(problem, plan_, chip_);
  const Grid grid = grid_of(variant, problem, chip_);
  if (variant.engine != Variant::Engine::hopper)
    return device_.launch_early(kernel(variant), grid, &problem, stream);
  const hopper::Launch parameter{
      map_of(device_, problem.a, {problem.batches, problem.rows, problem.depth}, hopper::box),
      map_of(device_, problem.b, {problem.batches, problem.columns, problem.depth}, hopper::box),
      map_of(device_, problem.d, {problem.batches, problem.rows, problem.columns}, hopper::strip_rows),
      problem};
  device_.launch_early(kernel(variant), grid, &parameter, stream);
}

void Kernels::run(const Problem& problem, std::optional<Stream> given) {
  const Stream stream = given.value_or(Stream{});
  const auto is_on_host = [&](const Matrix& matrix) {
    return matrix.data != nullptr && !device_.reaches(matrix.data);
  };
  // Memory that a graph allocates does not exist yet while the graph is being captured.
  if ((!given || device_.capture_id(stream) == 0) &&
      std::ranges::any_of(std::array{problem.a, problem.b, problem.c, problem.bias, problem.d}, is_on_host)) {
    return run_with_copies(problem, stream, is_on_host);
  }
  launch(problem, stream);
  if (!given) device_.synchronize(stream);
}

void Kernels::run_with_copies(Problem problem, Stream stream,
                              const std::function<bool(const Matrix&)>& is_on_host) {
  std::list<StandIn> stand_ins;
  const auto replace = [&](Matrix& matrix, std::int64_t rows, std::int64_t columns) -> StandIn* {
    if (matrix.data == nullptr || columns == 0 || !is_on_host(matrix)) return nullptr;
    StandIn& made =
        stand_ins.emplace_back(device_, matrix, StandIn::Shape{problem.batches, rows, columns}, plan_.type);
    matrix = made.matrix();
    return &made;
  };
  replace(problem.a, problem.rows, problem.depth);
  replace(problem.b, problem.columns, problem.depth);
  replace(problem.c, problem.rows, problem.columns);
  replace(problem.bias, problem.rows, problem.columns);
  StandIn* const result = replace(problem.d, problem.rows, problem.columns);
  // What may fail comes before anything is enqueued on memory that would then be freed.
  compile(problem);
  for (StandIn& stand_in : stand_ins) {
    if (&stand_in != result) stand_in.upload(stream);
  }
  launch(problem, stream);
  if (result != nullptr) return result->download(stream);
  device_.synchronize(stream);
}

}  // namespace peerloom::ops::gemm
