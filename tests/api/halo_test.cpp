// Halo exchange and its adjoint, against slices of a padded whole array.

#include <bit>
#include <deque>
#include <numeric>
#include <thread>

#include "api/internals.hpp"
#include "peerloom/halo.hpp"
#include "plan/halo/grid.hpp"
#include "support/fixture.hpp"
#include "support/pattern.hpp"
#include "support/replay.hpp"
#include "support/tile.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Halos, usual_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(Halos, modes_across_hosts);
PEERLOOM_RANK_SUITE(HalosOfThreads, thread_modes);
PEERLOOM_RANK_SUITE(HalosOfProcesses, process_modes);
PEERLOOM_RANK_SUITE(HaloGraphs, std::array{cuda_threads});

using Bytes = std::vector<std::uint8_t>;
using enum Boundary;

template <class T>
std::vector<T> gather(Group& group, T mine) {
  return Internals::engine(group).member().gather({.kind = group::Call::Kind::meet}, mine);
}

/// Collective. A rank's tile on its device.
class Field {
 public:
  Field(Group& group, const Domain& domain, Memory memory)
      : group_(&group),
        tile_(domain, group.rank()),
        memories_(group, std::ranges::max(gather(group, tile_.bytes()))),
        storage_(memories_.in(memory).first(tile_.bytes())) {}

  const Tile& tile() const { return tile_; }
  Tensor tensor() const { return tile_.in(storage_.data()); }
  Bytes bytes() const { return download(*group_, storage_); }
  void set(const Bytes& bytes) const { upload(*group_, storage_, bytes); }
  void fill(std::uint64_t seed) { set(tile_.given(seed_ = seed)); }
  bool is_exchanged() const { return bytes() == tile_.exchanged(seed_); }

 private:
  Group* group_;
  Tile tile_;
  Memories<std::uint8_t> memories_;
  std::span<std::uint8_t> storage_;
  std::uint64_t seed_ = 0;
};

std::string name(const Domain& domain) {
  return plan::halo::describe(domain.grid, domain.corners) + "; " + std::string(name_of(domain.type)) +
         ", order " + std::to_string(static_cast<int>(domain.order));
}

Halo halo_for(Group& group, const Domain& domain) {
  return {group, domain.grid, {.corners = domain.corners}};
}

void dawdle(const Group& group, std::uint64_t step) {
  const std::uint64_t draw = scramble(step * 64 + static_cast<std::uint64_t>(group.rank()));
  if (draw % 3 == 0) std::this_thread::sleep_for(std::chrono::microseconds(draw / 3 % 1500));
}

/// With new data at each step, and no barrier between them. Every other step is started and finished.
void expect_exchanges(Group& group, Halo& halo, Field& field, std::uint64_t steps) {
  for (std::uint64_t step = 0; step < steps; ++step) {
    field.fill(step);
    dawdle(group, step);
    if (step % 2 == 0) {
      halo.exchange(field.tensor());
    } else {
      halo.start(field.tensor());
      dawdle(group, ~step);
      halo.finish();
    }
    ASSERT_TRUE(field.is_exchanged()) << "step " << step;
  }
}

template <class T>
T at(const Bytes& bytes, const Tile::Cell& cell) {
  T value;
  std::memcpy(&value, &bytes[cell.offset], sizeof value);
  return value;
}

/// <exchange(x), y> = <x, adjoint(y)> over all ranks, which integers that wrap meet exactly.
void expect_adjoint(Group& group, Halo& halo, Field& field, std::uint64_t seed) {
  const Bytes x =
      pattern<std::uint8_t>(seed * 128 + static_cast<std::uint64_t>(group.rank()), field.tile().bytes());
  const Bytes y = pattern<std::uint8_t>(seed * 128 + 64 + static_cast<std::uint64_t>(group.rank()), x.size());
  field.set(x);
  halo.exchange(field.tensor());
  const Bytes exchanged = field.bytes();
  field.set(y);
  dawdle(group, seed);
  halo.adjoint(field.tensor());
  const Bytes summed = field.bytes();
  std::uint32_t difference = 0;
  std::size_t left_in_halos = 0;
  for (const Tile::Cell& cell : field.tile().cells()) {
    using Word = std::uint32_t;
    difference += at<Word>(exchanged, cell) * at<Word>(y, cell) - at<Word>(x, cell) * at<Word>(summed, cell);
    if (!cell.interior && cell.source != Tile::untouched && at<Word>(summed, cell) != 0) ++left_in_halos;
  }
  const auto all = gather(group, difference);
  EXPECT_EQ(std::accumulate(all.begin(), all.end(), 0U), 0U);
  EXPECT_EQ(left_in_halos, 0U);
}

TEST_P(Halos, OfAnyGridAreSlicesOfTheWholeArrayAndHaveAnAdjoint) {
  options().staging_bytes = mib;
  for (const int ranks : on_sycl() ? std::vector{4} : std::vector{1, 2, 4, 6}) {
    run(ranks, [&](Group& group) {
      for (std::uint64_t seed = 0; seed < (runs_kernels() || across_hosts() ? 10U : 25U); ++seed) {
        Domain domain = random_domain(seed * 64 + static_cast<std::uint64_t>(ranks), ranks);
        SCOPED_TRACE(name(domain));
        Halo halo = halo_for(group, domain);
        Field field(group, domain, memories.at(seed % 2));
        domain.type = DataType::uint32;
        Field gradient(group, domain, Memory::plain);
        expect_exchanges(group, halo, field, 3);
        expect_adjoint(group, halo, gradient, seed);
      }
    });
  }
}

TEST_P(Halos, OnAPeriodicAxisOfOneOrTwoRanksComeFromTheRightSide) {
  for (const int ranks : {1, 2}) {
    run(ranks, [&](Group& group) {
      const Domain domain{{2, 8, 7, 6}, {{2, ranks, 1, 2, periodic}, {3, 1, 2, 1, periodic}}};
      Halo halo = halo_for(group, domain);
      Field field(group, domain, Memory::plain);
      expect_exchanges(group, halo, field, 20);
    });
  }
}

TEST_P(Halos, ThatGoOneWayKeepTheSenderFromRunningAhead) {
  run(3, [](Group& group) {
    const Domain domain{{9, 40}, {{0, 3, 2, 0}}};
    Halo halo = halo_for(group, domain);
    std::deque<Field> fields;
    for (std::uint64_t step = 0; step < 8; ++step)
      fields.emplace_back(group, domain, Memory::plain).fill(step);
    if (group.rank() == 1) linger();
    for (const Field& field : fields) halo.exchange(field.tensor(), group.stream());
    group.synchronize();
    for (const Field& field : fields) EXPECT_TRUE(field.is_exchanged());
  });
}

TEST_P(Halos, LongerThanTheStagingAreaPassInEveryLayoutAndMemory) {
  options().staging_bytes = mib;
  run(on_sycl() ? 2 : 4, [](Group& group) {
    const std::vector<HaloAxis> grid{{2, 2, 2, 1, periodic}, {3, group.size() / 2, 1, 2, replicate}};
    // Neighbours need not have as many blocks, nor the same kind of memory.
    Halo halo(group, grid, {.max_blocks = 1 + 3 * group.rank()});
    for (const Order order : {Order::row_major, Order::channels_last, Order::scattered}) {
      const Domain domain{{3, 1100, 5, 40}, grid, DataType::uint32, order};
      for (const int symmetric : order == Order::channels_last ? std::vector{0, 1, 4} : std::vector{1}) {
        SCOPED_TRACE(name(domain));
        Field field(group, domain, group.rank() < symmetric ? Memory::symmetric : Memory::plain);
        expect_exchanges(group, halo, field, 2);
        expect_adjoint(group, halo, field, 1);
      }
    }
  });
}

TEST_P(Halos, OfSeveralTensorsGoInOneCall) {
  options().staging_bytes = mib;
  run(on_sycl() ? 2 : 4, [](Group& group) {
    const std::vector<HaloAxis> grid{{-2, group.size() / 2, 1, 1, reflect}, {-1, 2, 1, 1, periodic}};
    Halo halo(group, grid);
    std::deque<Field> fields;
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < max_halo_tensors; ++i) {
      const std::int64_t batch = i == 7 ? 0 : i % 5 == 1 ? 2500 : 3;
      const Domain domain{{batch, 9, 5}, grid, static_cast<DataType>(i % 12), static_cast<Order>(i % 2)};
      tensors.push_back(
          fields.emplace_back(group, domain, i == 2 ? Memory::plain : Memory::symmetric).tensor());
    }
    for (const std::size_t count : {max_halo_tensors, std::size_t{2}, max_halo_tensors, std::size_t{12}}) {
      for (std::size_t i = 0; i < count; ++i) fields[i].fill(count + i);
      halo.exchange(std::span(tensors).first(count));
      for (std::size_t i = 0; i < count; ++i) EXPECT_TRUE(fields[i].is_exchanged()) << i << " of " << count;
    }
  });
}

Edges edges_of(const Tensor& padded, const std::vector<HaloAxis>& grid, const HaloAxis& axis) {
  Tensor strip = padded;
  const auto interior = [&](const HaloAxis& a) {
    return padded.shape[static_cast<std::size_t>(a.axis)] - a.before - a.after;
  };
  for (const HaloAxis& other : grid) {
    if (&other != &axis) strip = strip.slice(other.axis, other.before, interior(other));
  }
  return {.send_before = strip.slice(axis.axis, axis.before, axis.after),
          .send_after = strip.slice(axis.axis, interior(axis), axis.before),
          .receive_before = strip.slice(axis.axis, 0, axis.before),
          .receive_after = strip.slice(axis.axis, axis.before + interior(axis), axis.after)};
}

TEST_P(Halos, TakeSeparateEdges) {
  run(4, [](Group& group) {
    for (const Boundary boundary : {zero, periodic, replicate, keep}) {
      const Domain domain{{2, 5, 9, 7},
                          {{2, 2, 1, 2, boundary}, {3, 2, 2, 1, periodic}},
                          DataType::float16,
                          Order::channels_last,
                          false};
      Halo halo(group, domain.grid);
      Field field(group, domain, Memory::plain);
      const std::array edges{edges_of(field.tensor(), domain.grid, domain.grid[0]),
                             edges_of(field.tensor(), domain.grid, domain.grid[1])};
      field.fill(1);
      halo.exchange_edges(edges);
      EXPECT_TRUE(field.is_exchanged()) << name(domain);
      field.fill(2);
      halo.start_edges(edges);
      halo.finish();
      EXPECT_TRUE(field.is_exchanged()) << name(domain);
    }
  });
}

TEST_P(Halos, ReceiveEdgesInAnotherLayoutThanTheySend) {
  run(2, [](Group& group) {
    Halo halo(group, {{2, 2, 1, 1, periodic}});
    const int base = 10 * group.rank();
    const DeviceArray<int> sent(group, {base, base + 1, base + 2, base + 3, base + 4, base + 5});
    const DeviceArray<int> received(group, std::vector<int>(12));
    const Tensor edge = Tensor::of(sent.data(), {1, 2, 1, 3}, Layout::channels_last);
    halo.exchange_edges(Edges{edge, edge, Tensor::of(received.data(), edge.shape),
                              Tensor::of(received.data() + 6, edge.shape)});
    std::vector due{0, 2, 4, 1, 3, 5, 0, 2, 4, 1, 3, 5};
    for (int& value : due) value += 10 - base;
    EXPECT_EQ(received.values(), due);
  });
}

TEST_P(Halos, StartWithoutTheNeighbourAndLetOtherCallsComeBeforeTheyFinish) {
  run(2, [](Group& group, Rank& rank) {
    const Domain domain{{8, 300}, {{0, 2}}};
    Halo halo = halo_for(group, domain);
    Halo other = halo_for(group, domain);
    Field field(group, domain, Memory::plain);
    Field second(group, domain, Memory::plain);
    field.fill(1);
    second.fill(2);
    if (group.rank() == 1) rank.await(Event::ready);
    halo.start(field.tensor());
    rank.post(Event::ready);
    other.exchange(second.tensor());
    group.barrier();
    halo.finish();
    EXPECT_TRUE(field.is_exchanged() && second.is_exchanged());
  });
}

TEST_P(Halos, SurviveTheWrapOfTheirCounter) {
  options().staging_bytes = mib;
  run(2, [](Group& group) {
    const std::vector<HaloAxis> grid{{0, 2, 1, 1, periodic}};
    Halo halo(group, grid);
    Field tiny(group, {{4, 1}, grid}, Memory::plain);
    Field packets(group, {{4, 200}, grid}, Memory::plain);
    Field slots(group, {{4, 20'000}, grid}, Memory::plain);
    std::uint64_t seed = 0;
    const auto exchange = [&](Field& field, bool late) {
      field.fill(++seed);
      if (late && group.rank() == 1) linger(std::chrono::milliseconds(10));
      halo.exchange(field.tensor());
      EXPECT_TRUE(field.is_exchanged()) << "call " << seed;
    };
    // Calls 2 and 3 leave packets and flags with their numbers, which come again after the wrap.
    for (Field* field : {&tiny, &packets, &slots}) exchange(*field, false);
    Internals::skip_to_call(halo, 0xfffffffc);
    for (Field* field : {&tiny, &tiny, &tiny, &tiny, &packets, &slots, &packets}) exchange(*field, true);
  });
}

TEST_P(HalosOfProcesses, ReachEachOthersSymmetricMemory) {
  run(2, [](Group& group) {
    const Domain domain{{4, 50'000}, {{0, 2, 1, 1, periodic}}};
    Halo halo = halo_for(group, domain);
    Field first(group, domain, Memory::symmetric);
    Field second(group, domain, Memory::symmetric);
    for (Field* field : {&first, &second, &first}) expect_exchanges(group, halo, *field, 2);
  });
}

TEST_P(HalosOfThreads, OnThreeAxesFillAll26Directions) {
  run(on_sycl() ? 2 : 8, [](Group& group) {
    const int more = group.size() == 8 ? 2 : 1;
    const Domain domain{{2, 3, 9, 7, 11},
                        {{2, 2, 1, 2, periodic}, {3, more, 2, 1, periodic}, {4, more, 1, 1, periodic}}};
    Halo halo = halo_for(group, domain);
    Field field(group, domain, Memory::plain);
    expect_exchanges(group, halo, field, 6);
    expect_adjoint(group, halo, field, 1);
  });
}

/// Each rank's gradient after the adjoint, for any bits of each type.
std::vector<Bytes> sums_on(Group& group) {
  const std::vector<HaloAxis> grid{{1, 2, 2, 2, replicate}, {2, 1, 2, 1, reflect}};
  Halo halo(group, grid);
  std::vector<Bytes> results;
  for (const DataType type : values_of<DataType>()) {
    for (const Order order : {Order::row_major, Order::channels_last}) {
      Field field(group, {{type == DataType::float16 ? 4000 : 5, 6, 16}, grid, type, order}, Memory::plain);
      field.set(pattern<std::uint8_t>(static_cast<std::uint64_t>(group.rank()), field.tile().bytes()));
      halo.adjoint(field.tensor());
      results.push_back(field.bytes());
    }
  }
  return results;
}

TEST_P(HalosOfThreads, SumToTheSameBitsOnEveryRunAndBackend) {
  std::array<std::vector<Bytes>, 2> on_cpu;
  run_threads(2, [&](Group& group) { on_cpu.at(static_cast<std::size_t>(group.rank())) = sums_on(group); },
              {.backend = Backend::cpu});
  run(2, [&](Group& group) {
    EXPECT_TRUE(sums_on(group) == on_cpu.at(static_cast<std::size_t>(group.rank())));
  });
}

TEST_P(HalosOfThreads, AddFloatsInTheirStatedOrder) {
  run(1, [](Group& group) {
    Halo halo(group, {{0, 1, 1, 1, periodic}});
    // In the other order the result is 0.
    const DeviceArray<float> gradient(group, {-0x1p25F, 0x1p25F, 1});
    halo.adjoint(Tensor::of(gradient.data(), {3}));
    EXPECT_EQ(gradient.values(), (std::vector<float>{0, 1, 0}));
  });
}

TEST_P(HalosOfThreads, ReachPastFourBillionElements) {
  run(1, [](Group& group) {
    constexpr std::int64_t width = std::int64_t{1} << 29;
    constexpr std::int64_t rows = 9;
    Halo halo(group, {{1, 1, 1, 1, periodic}});
    const Buffer buffer = group.device().allocate(rows * width);
    const Tensor padded = Tensor::of(static_cast<std::uint8_t*>(buffer.data()), {rows, width});
    const auto pair_at = [&](std::int64_t row, std::int64_t column) {
      return std::span(static_cast<std::uint8_t*>(buffer.data()) + row * width + column, 2);
    };
    for (std::uint8_t row = 0; row < rows; ++row) {
      upload(group, pair_at(row, 0), {99, row});
      upload(group, pair_at(row, width - 2), {static_cast<std::uint8_t>(50 + row), 99});
    }
    halo.exchange(padded);
    for (std::uint8_t row = 0; row < rows; ++row) {
      const Bytes due{static_cast<std::uint8_t>(50 + row), row};
      EXPECT_EQ(download(group, pair_at(row, 0)), due);
      EXPECT_EQ(download(group, pair_at(row, width - 2)), due);
    }
  });
}

TEST_P(HalosOfThreads, TakeMoreShapesThanTheyKeep) {
  run(2, [](Group& group) {
    const std::vector<HaloAxis> grid{{0, 2, 1, 1, periodic}, {1, 1, 1, 1, periodic}, {2, 1, 1, 1, periodic}};
    Halo halo(group, grid);
    const Memories<std::uint8_t> memory(group, 64 * kib);
    for (std::uint64_t step = 0; step < 160; ++step) {
      const Tile tile({{2, 1, 1, static_cast<std::int64_t>(1 + step % 80)}, grid}, group.rank());
      const std::span storage = memory.in(Memory::plain).first(tile.bytes());
      upload(group, storage, tile.given(step));
      halo.exchange(tile.in(storage.data()));
      ASSERT_TRUE(download(group, storage) == tile.exchanged(step)) << step;
    }
  });
}

TEST_P(HaloGraphs, ReplayWithNewDataBetweenOtherCalls) {
  options().staging_bytes = mib;
  run(4, [](Group& group, Rank& rank) {
    const std::vector<HaloAxis> grid{{0, 2, 1, 1, periodic}, {1, 2}};
    Halo halo(group, grid);
    Field warm(group, {{6, 9, 16}, grid}, Memory::plain);
    Field cold(group, {{6, 9, 20'000}, grid}, Memory::plain);
    Field offered(group, {{6, 9, 20'000}, grid}, Memory::symmetric);
    expect_exchanges(group, halo, warm, 1);
    rank.meet();
    const Replay replay(group, [&](Stream stream) {
      halo.exchange(warm.tensor(), stream);
      halo.start(cold.tensor(), stream);
      halo.finish(stream);
      halo.exchange(offered.tensor(), stream);
    });
    rank.meet();
    for (std::uint64_t step = 1; step < 6; ++step) {
      for (Field* field : {&warm, &cold, &offered}) field->fill(step);
      dawdle(group, step);
      replay.run();
      EXPECT_TRUE(warm.is_exchanged() && cold.is_exchanged() && offered.is_exchanged()) << step;
      expect_exchanges(group, halo, step % 2 == 0 ? warm : cold, 1);
    }
    rank.meet();
  });
}

}  // namespace
}  // namespace peerloom::test
