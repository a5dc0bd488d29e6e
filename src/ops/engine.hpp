#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/device.hpp"
#include "base/settings.hpp"
#include "group/heap.hpp"
#include "group/member.hpp"
#include "ops/request.hpp"

namespace peerloom::execute {
class Executor;
}

namespace peerloom::ops {

class Collectives;
class OneSided;

/// Everything that one rank has in one group. Its functions mean what `Group`'s do.
class Engine {
 public:
  /// Collective.
  Engine(const Id& id, const group::Position& position, Settings settings);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  int rank() const { return member_.rank(); }
  int size() const { return member_.size(); }
  group::Member& member() { return member_; }
  backend::Device& device() const { return device_; }
  Stream stream() const { return queue_->stream(); }
  /// Whether the ranks outnumber the cores that they may run on.
  bool crowded() const { return member_.crowded(); }
  /// The most ranks of the group that share one device.
  int ranks_per_device() const { return ranks_per_device_; }

  /// Collective. Null for a negative colour.
  std::unique_ptr<Engine> split(int color, int key);

  /// Collective. The memory is released with the last reference.
  std::shared_ptr<const group::Region> allocate(std::size_t bytes);
  std::shared_ptr<const group::Region> rendezvous(void* data, std::size_t bytes);
  void copy(View to, ConstView from, std::optional<Stream> stream = {});
  OneSided& one_sided() { return *one_sided_; }

  void run(const Request& request);
  /// The name of the algorithm that `run` would use.
  std::string_view algorithm_for(const Request& request) const;
  void barrier(std::optional<Stream> stream = {});
  /// Collective. A barrier among the ranks' host threads, which leaves the device alone.
  void meet();

  void synchronize(std::optional<Stream> stream = {});
  /// Waits for the device before closing. An error fails the group.
  void finish() noexcept;
  /// Takes note of a kernel that has given up. Any thread may call it.
  void poll();
  /// Collective. Gives the next call this number or the one after, so that tests can reach the counter's
  /// wrap.
  void skip_to_call(std::uint32_t number);

 private:
  Settings settings_;
  group::Member member_;
  backend::Device& device_;
  std::unique_ptr<backend::Queue> queue_;
  int ranks_per_device_ = 1;
  std::shared_ptr<group::SymmetricHeap> heap_;
  std::unique_ptr<execute::Executor> executor_;
  std::unique_ptr<Collectives> collectives_;
  std::unique_ptr<OneSided> one_sided_;
  group::Member::Duty duty_;
};

}  // namespace peerloom::ops
