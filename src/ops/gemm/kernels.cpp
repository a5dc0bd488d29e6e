#include "ops/gemm/kernels.hpp"

#include <algorithm>
#include <list>

#include "backend/cuda/tensor_map.hpp"
#include "base/arithmetic.hpp"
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

hopper::Factors factors_of(const backend::Device& device, const Problem& problem) {
  const detail::u32 a_lines = is_deep(problem.a) ? std::min(problem.rows, hopper::box) : hopper::box;
  return {map_of(device, problem.a, {problem.batches, problem.rows, problem.depth}, a_lines),
          map_of(device, problem.b, {problem.batches, problem.columns, problem.depth}, hopper::box), a_lines};
}

/// Short enough to keep all of a rank's crews busy, and long enough to be worth a ticket and a fence.
Route with_jobs(Route route, const Variant& variant, int blocks) {
  const bool by_warps = variant.engine == Variant::Engine::hopper;
  const std::size_t crews = static_cast<std::size_t>(blocks) * (by_warps ? hopper::job_warps : 1);
  const std::size_t even = divide_up(std::size_t{route.part_rows} * route.sections, crews);
  const auto rows = [&](std::size_t least, std::size_t most) {
    return static_cast<detail::u32>(std::clamp(even, least, most));
  };
  // In a two-shot all-reduce each kind of job has only one warp of a block, which can spare less for
  // overhead.
  const bool two_shot = variant.fusion == Fusion::all_reduce_two_shot;
  route.copy_rows = !by_warps ? rows(32, 128) : two_shot ? rows(2, 48) * 2 : rows(2, 32);
  route.sum_rows = !by_warps ? rows(32, 128) / 4 : rows(2, two_shot ? 32 : 8);
  return route;
}

}  // namespace

Chip chip_of(const backend::Accelerator& device) {
  const std::string target = device.target();
  return {
      .capability = device.backend() == Backend::cuda ? std::stoi(target.substr(target.find('_') + 1)) : 0,
      .compute_units = device.compute_units(),
      .lone_thread = !device.concurrency().threads};
}

Variant Kernels::variant_for(const Problem& problem) const {
  const auto tuned = std::ranges::find_if(tuned_, [&](const TunedTile& entry) {
    const TunedTile::Key& key = entry.key;
    return key.m == problem.rows && key.n == problem.columns && key.k == problem.depth &&
           problem.batches == 1 && is_deep(problem.a) && key.transposed == is_deep(problem.b);
  });
  GemmOptions plan = plan_;
  if (!plan.tile && tuned != tuned_.end()) plan.tile = tuned->tile;
  return choose_variant(problem, plan, chip_);
}

Chip Kernels::share_of(const FusedProblem& fused) const {
  return {chip_.capability, fused.compute_units, chip_.lone_thread};
}

Variant Kernels::variant_for(const FusedProblem& fused) const {
  return choose_fused_variant(fused.problem, fused.fusion, fused.route, plan_, share_of(fused));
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
  const Variant variant = variant_for(problem);
  const Grid grid = grid_of(variant, problem, chip_);
  if (variant.engine != Variant::Engine::hopper)
    return device_.launch_early(kernel(variant), grid, &problem, stream);
  const hopper::Launch parameter{
      factors_of(device_, problem),
      map_of(device_, problem.d, {problem.batches, problem.rows, problem.columns}, hopper::strip_rows),
      problem};
  device_.launch_early(kernel(variant), grid, &parameter, stream);
}

void Kernels::launch(const FusedProblem& fused, Stream stream) {
  const Variant variant = variant_for(fused);
  const Grid grid = grid_of(variant, fused.problem, share_of(fused));
  const Route route = with_jobs(fused.route, variant, grid.blocks.x);
  if (variant.engine != Variant::Engine::hopper) {
    const detail::gemm::FusedLaunch parameter{fused.problem, route};
    return device_.launch_early(kernel(variant), grid, &parameter, stream);
  }
  const hopper::FusedLaunch parameter{factors_of(device_, fused.problem), fused.problem, route};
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
