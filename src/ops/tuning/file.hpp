#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/tuning/recipe.hpp"
#include "ops/tuning/tile.hpp"
#include "peerloom/types.hpp"

/// The tuning file, which docs/tuning.md describes.
namespace peerloom::ops {

/// Where a group runs.
struct Hardware {
  /// The devices' model, or several joined by " + ".
  std::string device{};
  Backend backend = Backend::cpu;
  std::vector<int> ranks_per_host{};
  /// The most that share one. 0 without GPUs.
  int ranks_per_gpu = 0;

  std::string describe() const;
  auto operator<=>(const Hardware&) const = default;
};

/// What serves the calls of one range of sizes.
struct TuningEntry {
  struct Key {
    Hardware hardware{};
    Collective collective = Collective::all_reduce;
    DataType type = DataType::float32;
    bool symmetric = false;

    auto operator<=>(const Key&) const = default;
  };

  Key key{};
  /// Of a call's larger buffer, both included.
  std::size_t min_bytes = 0;
  std::size_t max_bytes = 0;
  /// None where nothing beat the default.
  std::optional<Recipe> recipe{};
  /// "tuning.json: entries[3]", if it was read.
  std::string place{};
};

class TuningFile {
 public:
  static constexpr std::size_t most_bytes = std::size_t{64} << 20;
  static constexpr std::size_t most_entries = 16384;

  /// Both throw an `InvalidArgument` that names the file, and the place of a fault in it. Plans are verified
  /// only by a group that can use them.
  static std::string read(const std::string& path);
  static TuningFile parse(std::string_view text, const std::string& source);
  /// Both in one. No path gives an empty file.
  static TuningFile open(const std::string& path);

  /// Adds to the file at `path`, or makes it, in one step. Others who do so at the same time take turns.
  static void merge_into(const std::string& path, std::span<const TuningEntry> entries,
                         std::span<const TunedTile> tiles = {});

  /// It takes its sizes away from earlier entries of its key.
  void add(TuningEntry entry);
  /// By key and then by size. No two overlap.
  const std::vector<TuningEntry>& entries() const { return entries_; }
  /// It replaces an earlier one of its key.
  void add(const TunedTile& tile);
  const std::vector<TunedTile>& tiles() const { return tiles_; }
  std::string json() const;

 private:
  std::vector<TuningEntry> entries_;
  std::vector<TunedTile> tiles_;
};

}  // namespace peerloom::ops
