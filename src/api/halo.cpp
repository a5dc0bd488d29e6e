#include "peerloom/halo.hpp"

#include "api/calls.hpp"
#include "ops/halo.hpp"
#include "ops/halos.hpp"

namespace peerloom {

struct [[gnu::visibility("hidden")]] Halo::State {
  std::weak_ptr<ops::Halo> halo;

  explicit State(std::weak_ptr<ops::Halo> made) : halo(std::move(made)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const std::shared_ptr<ops::Halo> alive = halo.lock();
    if (alive && !alive->engine().member().forked()) alive->engine().halos().release(*alive);
  }

  template <class Call>
  static auto make(const std::unique_ptr<State>& state, const Call& call,
                   std::string_view function = __builtin_FUNCTION()) {
    const std::shared_ptr<ops::Halo> alive = state ? state->halo.lock() : nullptr;
    if (!alive) throw InvalidArgument("the Halo has been moved from, or its group has been closed");
    return peerloom::make(
        alive->engine(), [&](ops::Engine& /*engine*/) { return call(*alive); }, function);
  }
};

using Operation = ops::Halo::Operation;

Halo::Halo(Group& group, const std::vector<HaloAxis>& grid, const HaloOptions& options)
    : state_(std::make_unique<State>(make(group, [&](ops::Engine& engine) {
        return engine.halos().add(std::make_shared<ops::Halo>(engine, grid, options));
      }))) {}

Halo::Halo(Halo&& other) noexcept = default;
Halo& Halo::operator=(Halo&& other) noexcept = default;
Halo::~Halo() = default;

std::vector<int> Halo::position() const {
  return State::make(state_, [](ops::Halo& halo) { return halo.grid().position(); });
}

void Halo::exchange(std::span<const Tensor> padded, std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.run(Operation::exchange, padded, true, stream); });
}

void Halo::exchange_edges(std::span<const Edges> edges, std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.run(edges, true, stream); });
}

void Halo::adjoint(std::span<const Tensor> padded, std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.run(Operation::adjoint, padded, true, stream); });
}

void Halo::start(std::span<const Tensor> padded, std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.run(Operation::exchange, padded, false, stream); });
}

void Halo::start_edges(std::span<const Edges> edges, std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.run(edges, false, stream); });
}

void Halo::finish(std::optional<Stream> stream) {
  State::make(state_, [&](ops::Halo& halo) { halo.finish(stream); });
}

void Internals::skip_to_call(Halo& halo, std::uint32_t number) {
  Halo::State::make(halo.state_, [&](ops::Halo& inner) { inner.skip_to_call(number); });
}

}  // namespace peerloom
