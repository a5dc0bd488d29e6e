#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/collectives.hpp"
#include "tune/outcome.hpp"
#include "tune/pace.hpp"
#include "tune/probe.hpp"
#include "tune/race.hpp"
#include "tune/space.hpp"

namespace peerloom::tune {

/// Finds the fastest plan for one workload, one size at a time. All ranks make the same calls on it.
class Search {
 public:
  using DefaultAt = std::function<ops::Collectives::Default(std::size_t bytes)>;

  Search(ops::Engine& engine, const Workload& workload, std::span<const plan::LoadedPlan> plans, Pace& pace,
         DefaultAt default_at, MakeProbe make_probe, Drop drop);

  /// `earlier` are the contests at smaller sizes. Throws `Pace::Halt`, and an `Error` if the default itself
  /// fails.
  Contest run(std::size_t bytes, Sizes cell, std::span<const Contest> earlier);

 private:
  /// Its results at this size were right.
  struct Contestant {
    ops::Recipe recipe;
    std::unique_ptr<Probe> probe;
    std::vector<double> times_us{};
  };

  /// Empties the field, and puts the default at position 0.
  void open_field(std::size_t bytes);
  /// Its position in the field, or nothing if it fails now or has before.
  std::optional<std::size_t> enter(const ops::Recipe& recipe);
  void enter_checked(const ops::Recipe& recipe, Numbered plan);
  void drop(const ops::Recipe& recipe, std::string_view reason);
  bool was_dropped(const ops::Recipe& recipe) const;

  std::vector<std::size_t> find_leaders(std::span<const Contest> earlier);
  std::size_t refine(std::size_t leader);
  Contest hold_final(std::span<const std::size_t> leaders);
  /// How far from `bytes` towards `edge` the winner is no slower than the default.
  std::size_t reach(const ops::Recipe& winner, std::size_t bytes, std::size_t edge);

  ops::Engine& engine_;
  ops::TunedPlans& plans_;
  Workload workload_;
  Pace& pace_;
  DefaultAt default_at_;
  MakeProbe make_probe_;
  Drop report_;
  std::vector<ops::Recipe> dropped_;
  Space space_;
  Sampler sample_;

  // Of the size at hand.
  std::size_t bytes_ = 0;
  ops::Collectives::Default default_;
  std::vector<Contestant> field_;
};

}  // namespace peerloom::tune
