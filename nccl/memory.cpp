// The entry points that allocate and register memory.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "batch.hpp"
#include "devices.hpp"

namespace peerloom::nccl {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<const std::byte*, std::pair<Device, Buffer>> by_address;
};

Allocations& allocations() {
  static Allocations& all = *new Allocations;
  return all;
}

bool is_allocated(const void* data, std::size_t bytes, const Device& device) {
  const auto* const first = static_cast<const std::byte*>(data);
  const std::scoped_lock lock(allocations().mutex);
  auto found = allocations().by_address.upper_bound(first);
  if (found == allocations().by_address.begin()) return false;
  const auto& [owner, buffer] = (--found)->second;
  const auto offset = static_cast<std::size_t>(first - found->first);
  return owner == device && offset <= buffer.bytes() && bytes <= buffer.bytes() - offset;
}

/// Collective. Whether all ranks have come with the same number, and it is not 0.
bool all_have(Group& group, std::int64_t number) {
  std::array extremes{number, -number};
  const Buffer buffer = group.device().allocate(sizeof extremes);
  const View on_device(buffer.data(), extremes.size(), DataType::int64);
  group.copy(on_device, extremes);
  group.all_reduce(on_device, on_device, Reduce::min);
  group.copy(extremes, on_device);
  return extremes[0] != 0 && extremes[0] == -extremes[1];
}

std::list<Registration>::iterator find_window(const Communicator::Use& comm, const void* window) {
  const auto found =
      std::ranges::find_if(comm->windows, [&](const Registration& own) { return &own == window; });
  if (found == comm->windows.end())
    throw InvalidArgument("the window is not registered with this communicator");
  return found;
}

}  // namespace

Result ncclMemAlloc(void** data, std::size_t bytes) {
  return guarded(__func__, [&] {
    void*& made = given(data, "the place for the pointer") = nullptr;
    if (bytes == 0) return;
    const Device device = current_device();
    const Buffer buffer = device.allocate(bytes);
    const std::scoped_lock lock(allocations().mutex);
    allocations().by_address.emplace(static_cast<std::byte*>(buffer.data()), std::pair(device, buffer));
    made = buffer.data();
  });
}

Result ncclMemFree(void* data) {
  return guarded(__func__, [&] {
    if (data == nullptr) return;
    std::unique_lock lock(allocations().mutex);
    const auto node = allocations().by_address.extract(static_cast<std::byte*>(data));
    lock.unlock();
    if (node.empty()) throw InvalidArgument(fmt::format("{} is not from ncclMemAlloc", data));
    // As cudaFree does.
    synchronize(node.mapped().first);
  });
}

/// It is a hint, and plain memory needs none.
Result ncclCommRegister(Comm comm, void* data, std::size_t /*bytes*/, void** handle) {
  return guarded(__func__, [&] {
    const Communicator::Use use(comm);
    given(handle, "the place for the handle") = &given(static_cast<std::byte*>(data), "the buffer");
  });
}

Result ncclCommDeregister(Comm comm, void* /*handle*/) {
  return guarded(__func__, [&] { const Communicator::Use use(comm); });
}

Result ncclCommWindowRegister(Comm comm, void* data, std::size_t bytes, void** window, int flags) {
  return batchable(__func__, [&](Batch* batch) {
    std::ignore = Communicator::Use(comm);
    given(window, "the place for the window") = nullptr;
    given(static_cast<std::byte*>(data), "the buffer");
    if (bytes == 0) throw InvalidArgument("a window cannot be empty");
    const auto meet = [=] {
      const Communicator::Use use(comm);
      // Without the flag, ranks need not use the window in the same calls, which the no-copy path takes.
      const bool suits = (flags & symmetric_window) != 0 && is_allocated(data, bytes, use->device());
      const bool symmetric = all_have(use->group(), suits ? static_cast<std::int64_t>(bytes) : 0);
      *window = &use->windows.emplace_back(
          Registration{data, symmetric ? use->group().rendezvous(data, bytes) : Window()});
    };
    batch != nullptr ? batch->add_meeting(comm, meet) : meet();
  });
}

Result ncclCommWindowDeregister(Comm comm, void* window) {
  return guarded(__func__, [&] {
    const Communicator::Use use(comm);
    if (window != nullptr) use->windows.erase(find_window(use, window));
  });
}

Result ncclWinGetUserPtr(Comm comm, void* window, void** data) {
  return guarded(__func__, [&] {
    given(data, "the place for the pointer") = find_window(Communicator::Use(comm), window)->data;
  });
}

}  // namespace peerloom::nccl
