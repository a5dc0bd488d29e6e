#include "symmetric_memory.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <map>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "team.hpp"

namespace peerloom::adapter {
namespace {

namespace symmetric = c10d::symmetric_memory;

class Handle final : public symmetric::SymmetricMemory {
 public:
  /// Collective. Each handle has pads of its own, so that groups that share a tensor do not share signals.
  Handle(std::shared_ptr<Team> team, std::string group_name, void* data, std::size_t bytes)
      : team_(std::move(team)),
        group_name_(std::move(group_name)),
        buffers_(team_->rendezvous(data, bytes)),
        pads_(team_->allocate(symmetric::get_signal_pad_size())) {
    std::vector<void*> pointers = pointers_to(buffers_);
    std::ranges::copy(pointers_to(pads_), std::back_inserter(pointers));
    table_ = device_for(team_->device()).allocate(pointers.size() * sizeof(void*));
    team_->copy(table_.data(), static_cast<const void*>(pointers.data()), table_.bytes());
  }

  std::vector<void*> get_buffer_ptrs() override { return pointers_to(buffers_); }
  std::vector<void*> get_signal_pad_ptrs() override { return pointers_to(pads_); }
  void** get_buffer_ptrs_dev() override { return static_cast<void**>(table_.data()); }
  void** get_signal_pad_ptrs_dev() override { return get_buffer_ptrs_dev() + team_->size(); }
  std::size_t get_buffer_size() override { return buffers_.bytes(); }
  std::size_t get_offset() override { return 0; }
  bool has_multicast_support() override { return false; }
  void* get_multicast_ptr() override { return nullptr; }
  int get_rank() override { return team_->rank(); }
  int get_world_size() override { return team_->size(); }
  c10::Device get_device() override { return team_->device(); }
  bool world_within_direct_access() override { return std::ranges::count(pointers_to(pads_), nullptr) == 0; }
  // NOLINTNEXTLINE(modernize-use-override): older releases of PyTorch do not have it
  std::string get_group_name() { return group_name_; }

  void barrier(int channel, std::size_t timeout_ms) override { signal({channel, 0, true, true}, timeout_ms); }
  void put_signal(int peer, int channel, std::size_t timeout_ms) override {
    signal({channel, peer, true, false}, timeout_ms);
  }
  void wait_signal(int peer, int channel, std::size_t timeout_ms) override {
    signal({channel, peer, false, true}, timeout_ms);
  }

 private:
  /// Null for a rank on another host.
  std::vector<void*> pointers_to(const Window& window) const {
    std::vector<void*> pointers(team_->size());
    for (int peer = 0; peer < team_->size(); ++peer)
      pointers[peer] = team_->is_near(peer) ? window.peer(peer) : nullptr;
    return pointers;
  }

  void signal(Signalling step, std::size_t timeout_ms) {
    constexpr std::size_t decades = 1'000'000'000'000;
    step.timeout = std::chrono::milliseconds(std::min(timeout_ms, decades));
    translating([&] { team_->signal(pads_, step); });
  }

  std::shared_ptr<Team> team_;
  std::string group_name_;
  Window buffers_;
  Window pads_;
  Buffer table_;
};

class Allocator final : public symmetric::SymmetricMemoryAllocator {
 public:
  Allocator(c10::DeviceType type, SymmetricMemorySetup setup) : type_(type), setup_(std::move(setup)) {}

  void* alloc(std::size_t size, int index, const std::optional<std::string>& /*group_name*/) override {
    const c10::Device device = type_ == c10::kCPU ? c10::Device(type_)
                               : index >= 0       ? c10::Device(type_, static_cast<c10::DeviceIndex>(index))
                                                  : c10::impl::VirtualGuardImpl(type_).getDevice();
    const auto allocation =
        std::make_shared<Allocation>(Allocation{.device = device, .bytes = std::max<std::size_t>(size, 1)});
    translating([&] {
      if (!setup_.allocates_together) {
        allocation->buffer = device_for(device).allocate(allocation->bytes);
      } else {
        without_gil([&] { allocation->window = team_of(world, device)->allocate(allocation->bytes); });
      }
    });
    auto* const data = static_cast<std::byte*>(setup_.allocates_together ? allocation->window.local()
                                                                         : allocation->buffer.data());
    const std::scoped_lock lock(mutex_);
    allocations_[data] = allocation;
    return data;
  }

  void free(void* data) override {
    std::unique_lock lock(mutex_);
    const auto node = allocations_.extract(static_cast<std::byte*>(data));
    lock.unlock();
    if (node.empty() || type_ == c10::kCPU) return;
    try {
      // Unmapping does not wait for the kernels that use the memory.
      c10::impl::VirtualGuardImpl(type_).synchronizeDevice(node.mapped()->device.index());
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): a device with an error runs nothing more
    }
  }

  c10::intrusive_ptr<symmetric::SymmetricMemory> rendezvous(
      void* data, const std::optional<std::string>& group_name) override {
    const auto [allocation, bytes] = find(data);
    if (!allocation) return nullptr;
    const std::string name = group_name.value_or(world);
    c10::intrusive_ptr<Handle> handle;
    without_gil([&, &held = *allocation, length = bytes] {
      const std::scoped_lock lock(meeting_);
      const std::shared_ptr<Team> team = translating([&] { return team_of(name, held.device); });
      c10::intrusive_ptr<Handle>& known = held.handles[{data, team.get()}];
      if (!known) known = translating([&] { return c10::make_intrusive<Handle>(team, name, data, length); });
      handle = known;
    });
    return handle;
  }

  std::size_t get_alloc_size(void* data) override { return find(data).second; }
  // NOLINTNEXTLINE(modernize-use-override): older releases of PyTorch do not have it
  bool has_allocation(void* data) { return find(data).first != nullptr; }
  bool has_multicast_support(int /*index*/) override { return false; }
  c10::DeviceType supported_device_type() override { return type_; }
  std::string name() override { return "PEERLOOM"; }

 private:
  /// PyTorch's name for its default group.
  static constexpr const char* world = "0";

  struct Allocation {
    c10::Device device;
    std::size_t bytes = 0;
    Buffer buffer{};
    Window window{};
    std::map<std::pair<void*, Team*>, c10::intrusive_ptr<Handle>> handles{};
  };

  struct Known {
    c10::weak_intrusive_ptr<c10d::ProcessGroup> process_group;
    std::shared_ptr<Team> team;
  };

  /// The allocation that holds an address, and its bytes from there: a memory pool may hand out its parts.
  std::pair<std::shared_ptr<Allocation>, std::size_t> find(void* data) {
    const std::scoped_lock lock(mutex_);
    auto found = allocations_.upper_bound(static_cast<std::byte*>(data));
    if (found == allocations_.begin()) return {};
    const auto& [start, allocation] = *--found;
    const auto offset = static_cast<std::size_t>(static_cast<std::byte*>(data) - start);
    if (offset >= allocation->bytes) return {};
    return {allocation, allocation->bytes - offset};
  }

  /// Collective the first time. A name may come back after `destroy_process_group`.
  std::shared_ptr<Team> team_of(const std::string& name, c10::Device device) {
    const std::scoped_lock lock(meeting_);
    const c10::intrusive_ptr<c10d::ProcessGroup> group = c10d::resolve_process_group(name);
    std::erase_if(teams_, [](const Known& known) { return known.process_group.expired(); });
    for (const Known& known : teams_) {
      if (known.process_group.lock() == group && known.team->device() == device) return known.team;
    }
    const Membership membership{group->getStore(), group->getRank(), group->getSize(),
                                group->getStore()->getTimeout()};
    auto team = std::make_shared<Team>(membership, device, setup_.kernels);
    Closable::close_at_exit(team);
    teams_.push_back({c10::weak_intrusive_ptr(group), team});
    return team;
  }

  c10::DeviceType type_;
  SymmetricMemorySetup setup_;
  std::mutex mutex_;
  std::map<std::byte*, std::shared_ptr<Allocation>> allocations_;
  /// Held while this rank meets others. It guards the teams and the handles.
  std::recursive_mutex meeting_;
  std::vector<Known> teams_;
};

c10::intrusive_ptr<Allocator> lasting_allocator(c10::DeviceType type, const SymmetricMemorySetup& setup) {
  auto allocator = c10::make_intrusive<Allocator>(type, setup);
  // Never destroyed: by then Python and the device's runtime may be gone.
  std::ignore = c10::intrusive_ptr(allocator).release();
  return allocator;
}

}  // namespace

void register_symmetric_memory(const SymmetricMemorySetup& setup) {
  const auto host = lasting_allocator(c10::kCPU, setup);
  if (setup.chosen || !symmetric::has_allocator(c10::kCPU)) symmetric::register_allocator(c10::kCPU, host);
  const auto switched = setup.accelerator ? lasting_allocator(*setup.accelerator, setup) : host;
  symmetric::register_availability("PEERLOOM", switched);
  if (setup.chosen) symmetric::register_allocator(switched->supported_device_type(), switched);
}

}  // namespace peerloom::adapter
