#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "execute/halo.hpp"
#include "ops/engine.hpp"

namespace peerloom::ops {

/// What `peerloom::Halo` does: it checks a call, finds its schedule, and has that run.
class Halo {
 public:
  using Operation = plan::halo::Operation;

  /// Collective.
  Halo(Engine& engine, std::span<const HaloAxis> axes, const HaloOptions& options);

  Engine& engine() const { return engine_; }
  const plan::halo::Grid& grid() const { return grid_; }

  /// Unless it `finishes`, the call stays open until `finish`.
  void run(Operation operation, std::span<const Tensor> tensors, bool finishes, std::optional<Stream> stream);
  void run(std::span<const Edges> edges, bool finishes, std::optional<Stream> stream);
  void finish(std::optional<Stream> stream);
  void skip_to_call(std::uint32_t number) { runner_->skip_to_call(number); }

 private:
  struct Known {
    plan::halo::Schedule schedule;
    std::uint64_t id = 0;
    bool has_run = false;
  };

  Known& schedule_for(Operation operation, std::span<const Tensor> tensors);
  void take_addresses(const plan::halo::Schedule& schedule, std::span<const Tensor> tensors,
                      std::optional<Stream> stream);

  Engine& engine_;
  plan::halo::Grid grid_;
  std::unique_ptr<execute::HaloRunner> runner_;
  /// The latest first.
  std::list<Known> known_;
  std::uint64_t schedules_made_ = 0;
  execute::HaloWork work_;
  bool open_ = false;
};

}  // namespace peerloom::ops
