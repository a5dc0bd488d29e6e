// Heat spreads over a plate that is split among a grid of ranks. Each step computes the inside of a rank's
// tile while its halos are on their way, and then the rim. Rank 0 solves the whole plate by itself too,
// compares the bits, and writes a picture. It runs on every backend:
//
//   peerloom run -n 4 -- example_heat [PICTURE.ppm]

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <optional>
#include <vector>

#include "peerloom/peerloom.hpp"

namespace {

constexpr int plate_rows = 97;
constexpr int plate_columns = 131;
constexpr int steps = 300;
constexpr int steps_per_report = 100;
constexpr int blocks = 8;
constexpr int threads = 64;

// `changes` gets each thread's largest change. No product comes before a sum, so none can be fused with it.
constexpr const char* kernel_source = R"(
#include "peerloom/device/kernel.hpp"

using namespace peerloom::device;

PEERLOOM_ENTRY void relax(float* next, const float* field, float* changes, int rows, int columns, int rim) {
  const int thread = block_index() * thread_count() + thread_index();
  const int pitch = columns + 2;
  float most = rim ? changes[thread] : 0;
  for (int cell = thread; cell < rows * columns; cell += block_count() * thread_count()) {
    const int y = cell / columns + 1, x = cell % columns + 1, i = y * pitch + x;
    if ((y == 1 || y == rows || x == 1 || x == columns) != (rim != 0)) continue;
    next[i] = 0.25f * ((field[i - pitch] + field[i + pitch]) + (field[i - 1] + field[i + 1]));
    const float change = next[i] > field[i] ? next[i] - field[i] : field[i] - next[i];
    most = change > most ? change : most;
  }
  changes[thread] = most;
}
)";

/// The same for the CPU backend, which runs no kernels.
void relax(float* next, const float* field, float* change, int rows, int columns, bool rim) {
  const int pitch = columns + 2;
  if (!rim) *change = 0;
  for (int y = 1; y <= rows; ++y) {
    for (int x = 1, i = y * pitch + 1; x <= columns; ++x, ++i) {
      if ((y == 1 || y == rows || x == 1 || x == columns) != rim) continue;
      next[i] = 0.25F * ((field[i - pitch] + field[i + pitch]) + (field[i - 1] + field[i + 1]));
      *change = std::max(*change, std::abs(next[i] - field[i]));
    }
  }
}

/// A hot wall along the top, and a hot disc that lies across the tiles.
float heat_at_first(int y, int x) { return y < 0 || std::hypot(y - 55, x - 60) < 22 ? 1 : 0; }

/// A rank's share of one side of the plate.
struct Share {
  int first;
  int length;

  Share(int whole, int place, int places)
      : first(whole * place / places), length(whole * (place + 1) / places - first) {}
};

/// Collective. Returns the whole plate, and the last residual after it.
std::vector<float> solve(peerloom::Group& group, bool reports) {
  int down = static_cast<int>(std::sqrt(group.size()));
  while (group.size() % down != 0) --down;
  const int across = group.size() / down;
  // The halos outside the plate are its walls, and keep their heat. A five-point stencil needs no corners.
  const auto keep = peerloom::Boundary::keep;
  peerloom::Halo halo(
      group, {{.axis = 0, .ranks = down, .boundary = keep}, {.axis = 1, .ranks = across, .boundary = keep}},
      {.corners = false});
  const Share rows(plate_rows, halo.position()[0], down);
  const Share columns(plate_columns, halo.position()[1], across);

  std::vector<float> tile;
  for (int y = -1; y <= rows.length; ++y) {
    for (int x = -1; x <= columns.length; ++x)
      tile.push_back(heat_at_first(rows.first + y, columns.first + x));
  }
  const peerloom::Buffer memory = group.device().allocate(2 * tile.size() * sizeof(float));
  std::span field(static_cast<float*>(memory.data()), tile.size());
  std::span next(field.data() + tile.size(), tile.size());
  for (const std::span<float> buffer : {field, next}) group.copy(buffer, tile);
  const auto changes = group.allocate<float>(std::size_t{blocks} * threads);
  const auto whole = group.allocate<float>(std::size_t{plate_rows} * plate_columns);

  std::optional<peerloom::Kernel> kernel;
  if (group.device().backend() != peerloom::Backend::cpu)
    kernel = group.load({.name = "heat", .text = kernel_source}).kernel("relax");
  const peerloom::Stream stream = group.stream();
  const auto compute = [&](bool rim) {
    if (!kernel)
      return relax(next.data(), field.data(), changes.local().data(), rows.length, columns.length, rim);
    group.launch(
        *kernel, {blocks, threads},
        {next.data(), field.data(), changes.local().data(), rows.length, columns.length, rim ? 1 : 0},
        stream);
  };

  float residual = 0;
  for (int step = 1; step <= steps; ++step) {
    halo.start(peerloom::Tensor::of(field.data(), {rows.length + 2, columns.length + 2}), stream);
    compute(false);
    halo.finish(stream);
    compute(true);
    std::swap(field, next);
    if (step % steps_per_report != 0) continue;
    group.all_reduce(changes.local(), changes.local(), peerloom::Reduce::max);
    std::vector<float> largest(changes.size());
    group.copy(largest, changes.local());
    residual = std::ranges::max(largest);
    if (reports) std::printf("step %d: residual %.3e\n", step, residual);
  }

  // No heat is below 0, so the greatest of the ranks' plates has every tile in its place.
  group.copy(tile, field);
  std::vector<float> plate(whole.size());
  for (int y = 0; y < rows.length; ++y) {
    std::copy_n(tile.begin() + ((y + 1) * (columns.length + 2) + 1), columns.length,
                plate.begin() + ((rows.first + y) * plate_columns + columns.first));
  }
  group.copy(whole.local(), plate);
  group.all_reduce(whole.local(), whole.local(), peerloom::Reduce::max);
  group.copy(plate, whole.local());
  plate.push_back(residual);
  return plate;
}

/// From black through red and yellow to white.
bool write_picture(const char* path, std::span<const float> plate) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << plate_columns << ' ' << plate_rows << "\n255\n";
  for (const float heat : plate) {
    for (const float start : {0.0F, 1.0F, 2.0F})
      file.put(static_cast<char>(static_cast<int>(255 * std::clamp(3 * heat - start, 0.0F, 1.0F))));
  }
  return file.flush().good();
}

}  // namespace

int main(int argc, char** argv) try {
  const char* const path = argc > 1 ? argv[1] : "heat.ppm";
  auto world = peerloom::Group::from_environment();
  const std::vector<float> plate = solve(world, world.rank() == 0);
  std::optional<peerloom::Group> alone = world.split(world.rank() == 0 ? 0 : -1);
  if (!alone) return 0;

  const bool same = std::memcmp(solve(*alone, false).data(), plate.data(), plate.size() * sizeof(float)) == 0;
  std::printf("%d ranks against one: %s\n", world.size(), same ? "the same bits" : "DIFFERENT");
  const bool written = write_picture(path, std::span(plate).first(plate.size() - 1));
  std::printf("%s %s\n", written ? "wrote" : "cannot write", path);
  return same && written ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
