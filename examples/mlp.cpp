// A transformer's MLP, gelu(x up + bias) down, with its tokens and its hidden units split among the ranks.
// Each rank then works out its own tokens with the whole weights, and compares. It runs on every backend:
//
//   peerloom run -n 4 -- example_mlp

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "peerloom/peerloom.hpp"

namespace {

using peerloom::Tensor;

constexpr std::int64_t tokens_per_rank = 24;
constexpr std::int64_t model = 64;
constexpr std::int64_t hidden_per_rank = 96;

/// Random values on the device, which are the same on every rank.
class Values {
 public:
  Values(peerloom::Group& world, const peerloom::Dimensions& shape, unsigned seed) : world_(world) {
    host_.resize(static_cast<std::size_t>(shape[0] * peerloom::strides_of(shape)[0]));
    std::mt19937 bits(seed);
    std::ranges::generate(host_, [&] { return std::uniform_real_distribution(-0.3F, 0.3F)(bits); });
    buffer_ = world.device().allocate(host_.size() * sizeof(float));
    world.copy(on_device(), host_);
    whole = Tensor::of(on_device().data(), shape);
  }

  /// This rank's equal share along an axis.
  Tensor share(int axis) const {
    const std::int64_t length = whole.shape[static_cast<std::size_t>(axis)] / world_.size();
    return whole.slice(axis, world_.rank() * length, length);
  }

  const std::vector<float>& fetch() {
    world_.copy(host_, on_device());
    return host_;
  }

  Tensor whole;

 private:
  std::span<float> on_device() const { return {static_cast<float*>(buffer_.data()), host_.size()}; }

  peerloom::Group& world_;
  std::vector<float> host_;
  peerloom::Buffer buffer_;
};

}  // namespace

int main() try {
  auto world = peerloom::Group::from_environment();
  const std::int64_t tokens = tokens_per_rank * world.size();
  const std::int64_t hidden = hidden_per_rank * world.size();
  const Values x(world, {tokens, model}, 1);
  const Values up(world, {model, hidden}, 2);
  const Values bias(world, {hidden}, 3);
  const Values down(world, {hidden, model}, 4);
  constexpr auto gelu = peerloom::Activation::gelu;

  const Values units(world, {tokens, hidden_per_rank}, 0);
  Values y(world, {tokens_per_rank, model}, 5);
  all_gather_matmul(world, {.a = x.share(0), .b = up.share(1), .d = units.whole, .bias = bias.share(0)},
                    {gelu});
  matmul_reduce_scatter(world, {.a = units.whole, .b = down.share(0), .d = y.whole});

  const Values all_units(world, {tokens_per_rank, hidden}, 0);
  Values alone(world, {tokens_per_rank, model}, 6);
  const peerloom::Gemm first(world.device(), {.activation = gelu});
  const peerloom::Gemm second(world.device());
  first({.a = x.share(0), .b = up.whole, .d = all_units.whole, .bias = bias.whole});
  second({.a = all_units.whole, .b = down.whole, .d = alone.whole});

  const bool same =
      std::ranges::equal(y.fetch(), alone.fetch(), [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::printf("rank %d of %d against one rank: %s\n", world.rank(), world.size(),
              same ? "the same" : "DIFFERENT");
  return same ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
