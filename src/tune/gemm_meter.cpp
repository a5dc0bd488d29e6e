#include "tune/gemm_meter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "backend/cpu/free_memory.hpp"
#include "base/text.hpp"
#include "ops/gemm/multiplier.hpp"
#include "ops/tuning/file.hpp"
#include "plan/show/text.hpp"
#include "tune/batch.hpp"
#include "tune/race.hpp"
#include "tune/timing.hpp"

namespace peerloom::tune {
namespace {

constexpr int turns = 7;
constexpr std::size_t sample = 1000;

/// One plan, ready to be timed on some operands.
class Contestant {
 public:
  Contestant(backend::Device& device, Stream stream, const GemmOptions& plan, GemmOperands& operands,
             std::vector<ops::TunedTile> tuned = {})
      : multiplier_(device, plan, resolve({}), std::move(tuned)),
        product_{operands.a.on_device(), operands.b.on_device(), operands.d.on_device()} {
    const auto call = [this, stream] { multiplier_.run(product_, stream); };
    const auto once = [&] {
      call();
      device.synchronize(stream);
    };
    operands.d.spoil();
    once();
    operands.d.download();
    wrong_ = count_wrong(operands.d, {&operands.a, &operands.b}, plan, sample);
    batch_.emplace(device, stream, call, microseconds_of(once));
    microseconds();  // A graph's first replay is slow.
  }

  double microseconds() const { return batch_ ? batch_->microseconds() : 0; }
  std::size_t wrong() const { return wrong_; }

 private:
  ops::gemm::Multiplier multiplier_;
  Product product_;
  std::size_t wrong_ = 0;
  std::optional<Batch> batch_;
};

}  // namespace

void check_products(std::string_view call, const GemmOptions& plan, std::span<const GemmShape> shapes) {
  ops::gemm::check(plan, call);
  // The host keeps a copy of each operand, to check the result by.
  const std::size_t room = backend::cpu::free_memory();
  const auto bytes = [&](std::int64_t rows, std::int64_t columns) {
    return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(size_of(plan.type));
  };
  for (const auto& [m, n, k, transposed] : shapes) {
    if (bytes(m, k) + bytes(k, n) + bytes(m, n) > static_cast<double>(room))
      throw InvalidArgument(fmt::format("{}: {}x{}x{} takes more than the {} that this host has free", call,
                                        m, n, k, format_bytes(room)));
  }
}

GemmOperands::GemmOperands(backend::Device& device, DataType type, const GemmShape& shape,
                           std::int64_t d_rows, std::uint64_t a_seed, std::uint64_t b_seed)
    : a(device, {nullptr, type, {shape.m, shape.k}, {shape.k, 1}}, 3 * a_seed),
      b(device,
        {nullptr,
         type,
         {shape.k, shape.n},
         shape.transposed ? Dimensions{1, shape.k} : Dimensions{shape.n, 1}},
        3 * b_seed + 1, 1 / std::sqrt(static_cast<double>(shape.k + 1))),
      d(device, {nullptr, type, {d_rows, shape.n}, {shape.n, 1}}, 2) {}

GemmRow measure_gemm(Backend backend, const GemmOptions& plan, const GemmShape& shape) {
  ops::gemm::check(plan);
  backend::Device& device = backend::open(backend, 0);
  GemmOperands operands(device, plan.type, shape, shape.m, 0, 0);
  const auto queue = device.create_queue();
  const Contestant only(device, queue->stream(), plan, operands,
                        ops::TuningFile::open(resolve({}).tuning).tiles());
  std::vector<double> times(turns);
  std::ranges::generate(times, [&] { return only.microseconds(); });
  return {median(times), only.wrong()};
}

TileContest search_tiles(Backend backend, const GemmOptions& plan, const GemmShape& shape) {
  ops::gemm::check(plan);
  backend::Device& device = backend::open(backend, 0);
  GemmOperands operands(device, plan.type, shape, shape.m, 0, 0);
  const ops::gemm::Chip chip = ops::gemm::chip_of(*device.accelerator());
  const ops::gemm::Problem problem = ops::gemm::problem_of(
      {operands.a.on_device(), operands.b.on_device(), operands.d.on_device()}, plan.type);
  std::vector<Tile> tiles = ops::gemm::tiles_for(problem, plan, chip);
  std::iter_swap(tiles.begin(),
                 std::ranges::find(tiles, ops::gemm::choose_variant(problem, plan, chip).tile));

  const auto queue = device.create_queue();
  std::deque<Contestant> field;
  for (const Tile& tile : tiles) {
    if (field
            .emplace_back(device, queue->stream(), GemmOptions{plan.type, plan.activation, plan.tf32, tile},
                          operands)
            .wrong() != 0)
      throw Error(fmt::format("tiles of {} x {} gave wrong results", tile.rows, tile.columns));
  }
  std::vector<std::size_t> all(tiles.size());
  std::iota(all.begin(), all.end(), 0);
  const Verdict verdict = decide(
      all, turns, 0,
      [&](std::size_t contestant, double /*microseconds*/) { return field[contestant].microseconds(); },
      [] { return true; });
  const std::size_t winner = verdict.replaces() ? verdict.challenger : 0;
  return {{tiles[0], verdict.times_us[0]},
          {tiles[winner], verdict.times_us[winner]},
          {plan::printable(device.name()), backend, plan.type, plan.tf32, shape.m, shape.n, shape.k,
           ops::gemm::is_deep(problem.b)}};
}

}  // namespace peerloom::tune
