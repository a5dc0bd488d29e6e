#include "peerloom/gemm.hpp"

#include "ops/gemm/multiplier.hpp"
#include "ops/tuning/file.hpp"

namespace peerloom {

struct [[gnu::visibility("hidden")]] Gemm::State : ops::gemm::Multiplier {
  State(backend::Device& device, const GemmOptions& options, const Settings& settings)
      : Multiplier(device, options, settings, ops::TuningFile::open(settings.tuning).tiles()) {}
};

Gemm::Gemm(const Device& device, const GemmOptions& plan, const Options& options)
    : state_(
          std::make_shared<State>(backend::open(device.backend(), device.index()), plan, resolve(options))) {}

void Gemm::operator()(const Product& product, std::optional<Stream> stream) const {
  state_->run(product, stream);
}
void Gemm::compile(const std::optional<Product>& example) const { state_->compile(example); }
std::string Gemm::source(const std::optional<Product>& example) const { return state_->source(example); }

}  // namespace peerloom
