#include "tune/halo_meter.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "execute/cpu/strided.hpp"
#include "tune/arena.hpp"
#include "tune/timing.hpp"

namespace peerloom::tune {
namespace {

/// What a rank's padded tensor holds, worked out axis by axis from the whole array, and not from a schedule.
class Expectation {
 public:
  Expectation(const plan::halo::Grid& grid, bool corners, const Tensor& padded)
      : padded_(padded), corners_(corners) {
    for (const std::int64_t extent : padded.shape) {
      std::vector<Place>& places = places_.emplace_back();
      for (std::int64_t i = 0; i < extent; ++i) places.push_back({i});
    }
    for (std::size_t a = 0; a < grid.axes().size(); ++a) split(grid.axes()[a], grid.position()[a]);
    for (std::size_t axis = 0; axis < places_.size(); ++axis) order_.push_back(axis);
    std::ranges::stable_sort(order_, std::greater(), [&](std::size_t axis) { return padded.strides[axis]; });
  }

  /// Calls `visit(offset in bytes, bits before an exchange, bits after it)` for each element.
  template <class Visit>
  void each(std::uint64_t seed, const Visit& visit) const {
    walk(0, 0, {static_cast<std::int64_t>(seed)}, visit);
  }

 private:
  struct Place {
    /// In the whole array.
    std::int64_t index = 0;
    int halos = 0;
    bool zero = false;
    bool kept = false;
  };

  void split(const HaloAxis& axis, int position) {
    std::vector<Place>& places = places_[static_cast<std::size_t>(axis.axis)];
    const std::int64_t interior = std::ssize(places) - axis.before - axis.after;
    const std::int64_t whole = interior * axis.ranks;
    for (Place& place : places) {
      std::int64_t& i = place.index;
      place.halos = i < axis.before || i >= axis.before + interior ? 1 : 0;
      i += position * interior - axis.before;
      if (i >= 0 && i < whole) continue;
      place.zero = axis.boundary == Boundary::zero;
      place.kept = axis.boundary == Boundary::keep;
      if (axis.boundary == Boundary::periodic) i += i < 0 ? whole : -whole;
      if (axis.boundary == Boundary::reflect) i = i < 0 ? -i : 2 * (whole - 1) - i;
      if (axis.boundary == Boundary::replicate) i = i < 0 ? 0 : whole - 1;
    }
  }

  template <class Visit>
  void walk(std::size_t depth, std::size_t offset, const Place& outer, const Visit& visit) const {
    constexpr std::uint64_t poison = 0xa5a5a5a5a5a5a5a5;
    const std::size_t axis = order_[depth];
    const std::size_t stride = static_cast<std::size_t>(padded_.strides[axis]) * size_of(padded_.type);
    for (const Place& own : places_[axis]) {
      const std::uint64_t bits =
          scramble(static_cast<std::uint64_t>(outer.index) + static_cast<std::uint64_t>(own.index));
      const Place place{static_cast<std::int64_t>(bits), outer.halos + own.halos, outer.zero || own.zero,
                        outer.kept || own.kept};
      if (depth + 1 < order_.size()) {
        walk(depth + 1, offset, place, visit);
      } else {
        const bool kept = place.kept || (place.halos > 1 && !corners_);
        visit(offset, place.halos == 0 ? bits : poison, kept ? poison : place.zero ? 0 : bits);
      }
      offset += stride;
    }
  }

  Tensor padded_;
  bool corners_;
  std::vector<std::vector<Place>> places_;
  std::vector<std::size_t> order_;
};

Tensor pad(Dimensions shape, Layout layout, DataType type, const plan::halo::Grid& grid) {
  for (const HaloAxis& axis : grid.axes())
    shape[static_cast<std::size_t>(axis.axis)] += axis.before + axis.after;
  return {nullptr, type, shape, strides_of(shape, layout)};
}

}  // namespace

class HaloMeter::Trial {
 public:
  Trial(HaloMeter& meter, const Tensor& padded)
      : meter_(meter),
        engine_(meter.engine_),
        padded_(padded),
        schedule_(make_schedule(meter.halo_.grid(), ops::Halo::Operation::exchange, {&padded, 1})),
        bytes_(schedule_.reaches[0].bytes),
        arena_(engine_, meter.workload_.buffers, bytes_),
        expectation_(meter.halo_.grid(), meter.corners_, padded) {
    padded_.data = arena_.on_device();
    const backend::Accelerator* accelerator = engine_.device().accelerator();
    if (accelerator != nullptr && accelerator->has_graphs()) stream_ = engine_.stream();
    for (const plan::halo::Step& step : schedule_.steps) {
      if (!step.in) continue;
      row_.bytes = std::max(row_.bytes, step.in->bytes);
      row_.halo_bytes += step.in->bytes;
    }
    row_.bytes = std::ranges::max(gather(engine_, row_.bytes));
    row_.halo_bytes = std::ranges::max(gather(engine_, row_.halo_bytes));
  }

  HaloRow run() {
    checked([&] { exchange(); });
    if (stream_) {
      time_replays();
    } else {
      time_calls();
    }
    for (const std::size_t wrong : gather(engine_, wrong_)) row_.wrong += wrong;
    return row_;
  }

 private:
  void exchange() { meter_.halo_.run(ops::Halo::Operation::exchange, {&padded_, 1}, true, stream_); }

  /// Runs `work` on fresh data and poisoned halos, and checks what it leaves.
  template <class Work>
  void checked(const Work& work) {
    const std::size_t element = size_of(padded_.type);
    std::byte* const host = arena_.on_host();
    expectation_.each(++meter_.seed_, [&](std::size_t offset, std::uint64_t before, std::uint64_t /*after*/) {
      std::memcpy(host + offset, &before, element);
    });
    arena_.upload(bytes_);
    engine_.meet();
    work();
    engine_.synchronize(stream_);
    engine_.meet();
    arena_.download(bytes_);
    std::size_t wrong = 0;
    expectation_.each(meter_.seed_, [&](std::size_t offset, std::uint64_t /*before*/, std::uint64_t after) {
      wrong += std::memcmp(host + offset, &after, element) != 0 ? 1 : 0;
    });
    wrong_ = std::max(wrong_, wrong);
    engine_.meet();
  }

  /// Edges that have not changed stay in the caches of the peers that read them, as no real ones do.
  void rewrite_edges() {
    for (const plan::halo::Step& step : schedule_.steps) {
      if (!step.out) continue;
      const execute::cpu::Strand edge{arena_.on_host(), &step.out->face};
      execute::cpu::copy({spare_.data()}, edge, step.out->bytes);
      execute::cpu::copy(edge, {spare_.data()}, step.out->bytes);
    }
  }

  void time_calls() {
    constexpr std::size_t bytes_in_all = std::size_t{64} << 20;
    const std::size_t most = meter_.pinning_.all_pinned() ? 2000 : 50;
    row_.calls = std::clamp<std::size_t>(bytes_in_all / std::max<std::size_t>(row_.bytes, 1), 15, most);
    spare_.resize(longest_sent());
    std::vector<float> times(row_.calls);
    checked([&] {
      for (float& time : times) {
        rewrite_edges();
        meter_.line_up_.wait();
        time = microseconds_of([&] { exchange(); });
      }
    });
    row_.time_us = median_of_slowest(engine_, std::move(times));
  }

  std::size_t longest_sent() const {
    std::size_t longest = 0;
    for (const plan::halo::Step& step : schedule_.steps)
      longest = std::max(longest, step.out ? step.out->bytes : 0);
    return longest;
  }

  template <class Work>
  float time_enqueued(const Work& work) {
    meter_.line_up_.wait();
    return microseconds_of([&] {
      work();
      engine_.synchronize(stream_);
    });
  }

  void time_replays() {
    // Enough calls to hide the cost of a launch, and fewer when they are long.
    constexpr double replay_us = 50'000;
    std::vector<float> times(3);
    std::ranges::generate(times, [&] { return time_enqueued([&] { exchange(); }); });
    const auto calls =
        static_cast<std::size_t>(std::clamp(replay_us / median_of_slowest(engine_, times), 2.0, 200.0));
    const auto graph = engine_.device().accelerator()->capture(*stream_, [&] {
      for (std::size_t call = 0; call < calls; ++call) exchange();
    });
    engine_.meet();
    const auto replay = [&] { return time_enqueued([&] { graph->launch(*stream_); }); };
    times.resize(9);
    checked([&] {
      replay();  // A graph's first replay is slow.
      std::ranges::generate(times, replay);
    });
    row_.calls = calls * times.size();
    row_.time_us = median_of_slowest(engine_, std::move(times)) / static_cast<double>(calls);
  }

  HaloMeter& meter_;
  ops::Engine& engine_;
  Tensor padded_;
  plan::halo::Schedule schedule_;
  std::size_t bytes_;
  Arena arena_;
  Expectation expectation_;
  std::optional<Stream> stream_;
  std::vector<std::byte> spare_;
  std::size_t wrong_ = 0;
  HaloRow row_;
};

HaloMeter::HaloMeter(ops::Engine& engine, const Workload& workload, const std::vector<HaloAxis>& grid,
                     const HaloOptions& options)
    : engine_(engine),
      workload_(workload),
      corners_(options.corners),
      pinning_(engine),
      line_up_(engine, pinning_.all_pinned()),
      halo_(engine, grid, options) {
  workload_.hosts = std::ranges::max(engine.member().hosts()) + 1;
}

HaloRow HaloMeter::measure(const Dimensions& interior, Layout layout) {
  const HaloRow row = Trial(*this, pad(interior, layout, workload_.type, halo_.grid())).run();
  // Freeing may wait for a peer's kernel, so none is launched before all have freed.
  engine_.meet();
  return row;
}

}  // namespace peerloom::tune
