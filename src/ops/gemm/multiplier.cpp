#include "ops/gemm/multiplier.hpp"

#include "backend/cpu/blas.hpp"
#include "ops/gemm/host.hpp"
#include "plan/show/text.hpp"

namespace peerloom::ops::gemm {

Multiplier::Multiplier(backend::Device& device, const GemmOptions& plan, const Settings& settings,
                       std::vector<TunedTile> tuned)
    : plan_(plan) {
  check(plan);
  if (backend::Accelerator* accelerator = device.accelerator()) {
    const std::string model = plan::printable(device.name());
    std::erase_if(tuned, [&](const TunedTile& entry) {
      const TunedTile::Key& key = entry.key;
      return key.device != model || key.backend != device.backend() || key.type != plan.type ||
             key.tf32 != plan.tf32;
    });
    kernels_.emplace(*accelerator, chip_of(*accelerator), plan, settings, std::move(tuned));
  } else if (!backend::cpu::has_blas()) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      log(settings.log, LogLevel::warning, -1,
          "there is no BLAS, so matrix products are slow: install OpenBLAS");
    });
  }
}

Problem Multiplier::problem_like(const std::optional<Product>& example) const {
  const Dimensions shape{8192, 8192};
  const Tensor large{nullptr, plan_.type, shape, strides_of(shape)};
  return problem_of(example.value_or(Product{large, large, large}), plan_.type, true);
}

void Multiplier::run(const Product& product, std::optional<Stream> stream) {
  const Problem problem = problem_of(product, plan_.type);
  if (is_empty(problem)) return;
  if (kernels_) return kernels_->run(problem, stream);
  run_on_host(problem, plan_);
}

void Multiplier::compile(const std::optional<Product>& example) {
  const Problem problem = problem_like(example);
  if (kernels_ && !is_empty(problem)) kernels_->compile(problem);
}

std::string Multiplier::source(const std::optional<Product>& example) const {
  const Problem problem = problem_like(example);
  return kernels_ ? kernels_->source(problem) : "";
}

}  // namespace peerloom::ops::gemm
