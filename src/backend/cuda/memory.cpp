#include "backend/cuda/memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cuda {
namespace {

class Mapping final : public Memory {
 public:
  /// Owns `allocation` from here on.
  Mapping(Handle context, Allocation allocation, std::size_t bytes)
      : context_(context), allocation_(allocation), bytes_(bytes) {}

  ~Mapping() override {
    if (birthplace_.forked()) return;
    const Scope scope(context_);
    if (mapped_) driver().unmap.unchecked(address_, bytes_);
    if (address_ != 0) driver().unreserve.unchecked(address_, bytes_);
    driver().release.unchecked(allocation_);
  }

  void map() {
    driver().reserve(&address_, bytes_, 0, 0, 0);
    driver().map(address_, bytes_, 0, allocation_, 0);
    mapped_ = true;
  }

  void admit(int device) const {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::find(admitted_, device) != admitted_.end()) return;
    const Access access{.location = {.device = device}};
    try {
      driver().set_access(address_, bytes_, &access, 1);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      throw Unavailable(
          fmt::format("GPU {} has no peer access to another rank's GPU: {}", device, error.what()));
    }
    admitted_.push_back(device);
  }

  /// A GPU that this process cannot see cannot be asked about, and counts as one with none.
  bool has_atomics_from(int device) const {
    AllocationProperties properties;
    if (driver().properties.unchecked(&properties, allocation_) != success) return false;
    const int owner = properties.location.device;
    int native = 0;
    return owner == device ||
           (driver().link_attribute.unchecked(&native, link_has_atomics, device, owner) == success &&
            native != 0);
  }

  std::span<std::byte> bytes() const override { return {std::bit_cast<std::byte*>(address_), bytes_}; }

  Descriptor share() const override {
    const Scope scope(context_);
    int fd = -1;
    driver().export_handle(&fd, allocation_, handle_posix_descriptor, 0);
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    return Descriptor(fd);
  }

 private:
  Birthplace birthplace_;
  Handle context_;
  Allocation allocation_;
  std::size_t bytes_;
  Address address_ = 0;
  bool mapped_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<int> admitted_;
};

std::shared_ptr<Memory> map(Handle context, int device, Allocation allocation, std::size_t bytes) {
  auto mapping = std::make_shared<Mapping>(context, allocation, bytes);
  mapping->map();
  mapping->admit(device);
  return mapping;
}

}  // namespace

std::size_t Allocator::free_bytes() const {
  const Scope scope(context_);
  std::size_t free = 0;
  std::size_t total = 0;
  driver().memory_info(&free, &total);
  return free;
}

std::shared_ptr<Memory> Allocator::allocate(std::size_t bytes) const {
  const Scope scope(context_);
  const AllocationProperties properties{.location = {.device = device_}};
  std::size_t granule = 0;
  driver().granularity(&granule, &properties, 0);
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), granule);
  Allocation allocation = 0;
  const bool absurd = bytes > std::size_t{1} << 44;
  const Result result =
      absurd ? error_out_of_memory : driver().create.unchecked(&allocation, size, &properties, 0);
  if (result == error_out_of_memory) {
    throw OutOfMemory(fmt::format("cannot allocate {} ({} bytes) on GPU {}: only {} is free",
                                  format_bytes(bytes), bytes, device_, format_bytes(free_bytes())));
  }
  check(result, "cuMemCreate");
  return map(context_, device_, allocation, size);
}

std::shared_ptr<Memory> Allocator::import(const Descriptor& descriptor, std::size_t bytes) {
  const Scope scope(context_);
  Allocation allocation = 0;
  driver().import_handle(&allocation, descriptor.get(), handle_posix_descriptor);
  std::shared_ptr<Memory> memory = map(context_, device_, allocation, bytes);
  admit(*memory);
  return memory;
}

void Allocator::admit(const Memory& memory) {
  const Scope scope(context_);
  const auto& mapping = dynamic_cast<const Mapping&>(memory);
  mapping.admit(device_);
  if (!mapping.has_atomics_from(device_)) has_atomics_on_peers_ = false;
}

// Pages are kept for reuse: freeing pinned memory waits for running kernels and holds up all launches,
// which deadlocks ranks that share a process.
std::shared_ptr<void> Allocator::host_memory(std::size_t bytes) {
  return spare_pages_.take(bytes, [&] {
    const Scope scope(context_);
    void* fresh = nullptr;
    driver().allocate_host(&fresh, bytes, host_portable_and_mapped);
    return fresh;
  });
}

}  // namespace peerloom::backend::cuda
