#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "backend/device.hpp"
#include "base/settings.hpp"
#include "group/heap.hpp"
#include "group/member.hpp"
#include "ops/request.hpp"
#include "ops/turn.hpp"
#include "peerloom/message.hpp"

namespace peerloom::plan {
struct LoadedPlan;
}

namespace peerloom::execute {
class Executor;
}

namespace peerloom::ops {

class Collectives;
class Fused;
class Halos;
class OneSided;
class Trace;
class TuningFile;
class TwoSided;
struct TuningEntry;

/// Everything that one rank has in one group. Its functions mean what `Group`'s do.
class Engine {
 public:
  /// Collective. A subgroup follows the `tuning` of its parent, and reads no file.
  Engine(const Id& id, const group::Position& position, Settings settings,
         std::shared_ptr<const TuningFile> tuning = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  int rank() const { return member_.rank(); }
  int size() const { return member_.size(); }
  group::Member& member() { return member_; }
  backend::Device& device() const { return device_; }
  execute::Executor& executor() const { return *executor_; }
  Stream stream() const { return queue_->stream(); }
  /// Whether the ranks outnumber the cores that they may run on.
  bool crowded() const { return member_.crowded(); }
  /// The most ranks of the group that share one device.
  int ranks_per_device() const { return ranks_per_device_; }

  /// Collective. Null for a negative colour.
  std::unique_ptr<Engine> split(int color, int key);
  std::unique_ptr<Engine> shrink(std::span<const int> excluded);

  /// Collective. The memory is released with the last reference.
  std::shared_ptr<const group::Region> allocate(std::size_t bytes);
  std::shared_ptr<const group::Region> rendezvous(void* data, std::size_t bytes);
  void copy(View to, ConstView from, std::optional<Stream> stream = {});
  OneSided& one_sided() { return *one_sided_; }
  group::SymmetricHeap& heap() { return *heap_; }
  Halos& halos() { return *halos_; }
  Fused& fused() { return *fused_; }
  /// Null unless one was asked for.
  Trace* trace() const { return trace_.get(); }
  /// For a call that is made on one of the engine's parts.
  Turn take_turn() { return {member_, busy_}; }

  /// `call` is the name that errors give.
  void exchange(std::string_view call, std::span<const Send> sends, std::span<const Receive> receives,
                std::optional<Stream> stream = {});

  void add_algorithm(const plan::LoadedPlan& plan);
  void set_default(Collective collective, std::string_view algorithm, std::size_t least_bytes,
                   std::size_t most_bytes);
  /// Collective. Adds to the tuning that this group and its later subgroups follow.
  void add_tuning(std::span<const TuningEntry> entries);
  Collectives& collectives() { return *collectives_; }
  void run(const Request& request);
  void run(const UnevenRequest& request);
  void warm(const Request& request);
  bool is_warm(const Request& request) const;
  /// The name of the algorithm that `run` would use.
  std::string_view algorithm_for(const Request& request) const;
  void barrier(std::optional<Stream> stream = {});
  /// Collective. A barrier among the ranks' host threads, which leaves the device alone.
  void meet();

  void synchronize(std::optional<Stream> stream = {});
  bool idle() const;
  void set_timeout(std::chrono::duration<double> timeout);
  /// Waits for the device. An error fails the group.
  void finish() noexcept;
  /// The rank's last act, which the destructor makes up for. What is left undone fails the group.
  void close() noexcept;
  /// Takes note of a kernel that has given up. Any thread may call it.
  void poll();
  /// Collective. Gives the next call this number or the one after, so that tests can reach the counter's
  /// wrap.
  void skip_to_call(std::uint32_t number);

 private:
  void start_tuning(bool subgroup);
  Settings settings_of_subgroup() const;

  Settings settings_;
  group::Member member_;
  backend::Device& device_;
  std::unique_ptr<backend::Queue> queue_;
  int ranks_per_device_ = 1;
  /// Null on one host.
  std::shared_ptr<group::Transport> transport_;
  std::shared_ptr<group::SymmetricHeap> heap_;
  std::unique_ptr<execute::Executor> executor_;
  std::unique_ptr<Collectives> collectives_;
  std::shared_ptr<const TuningFile> tuning_;
  std::unique_ptr<OneSided> one_sided_;
  std::unique_ptr<TwoSided> two_sided_;
  std::unique_ptr<Halos> halos_;
  std::unique_ptr<Fused> fused_;
  std::unique_ptr<Trace> trace_;
  std::atomic<bool> busy_ = false;
  bool closed_ = false;
  group::Member::Duty duty_;
};

}  // namespace peerloom::ops
