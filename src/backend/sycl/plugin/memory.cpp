#include "backend/sycl/plugin/memory.hpp"

#include <sycl/backend.hpp>
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>
#include <sycl/usm/usm_pointer_info.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "backend/cpu/device.hpp"
#include "backend/sycl/plugin/errors.hpp"
#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

#ifdef PEERLOOM_HAVE_LEVEL_ZERO
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#endif

namespace peerloom::backend::sycl {
namespace {

constexpr std::size_t page = Accelerator::host_page_bytes;

class Usm final : public Memory {
 public:
  Usm(const Site& site, std::size_t bytes)
      : site_(site),
        bytes_(bytes),
        data_(::sycl::aligned_alloc_device(page, bytes, site.device, site.context)) {}
  ~Usm() override {
    if (birthplace_.forked()) return;
    // The CPU's runtime takes it from glibc's heap, which often neither reuses nor returns an aligned block.
    if (data_ != nullptr && site_.device.is_cpu()) ::madvise(data_, bytes_, MADV_DONTNEED);
    ::sycl::free(data_, site_.context);
  }

  const Site& site() const { return site_; }
  std::span<std::byte> bytes() const override { return {static_cast<std::byte*>(data_), bytes_}; }
  Descriptor share() const override {
    throw Unavailable(
        "this SYCL memory cannot be shared with another process: it was allocated by a group of threads, or "
        "its device needs Level Zero for that, and a plug-in built with Level Zero's headers");
  }

 private:
  Birthplace birthplace_;
  const Site& site_;
  std::size_t bytes_;
  void* data_;
};

std::unique_ptr<level_zero::Allocator> level_zero_of([[maybe_unused]] const Site& site) {
#ifdef PEERLOOM_HAVE_LEVEL_ZERO
  constexpr auto backend = ::sycl::backend::ext_oneapi_level_zero;
  if (site.device.get_backend() == backend) {
    return level_zero::make_allocator(level_zero::load(), ::sycl::get_native<backend>(site.context),
                                      ::sycl::get_native<backend>(site.device));
  }
#endif
  return nullptr;
}

}  // namespace

Allocator::Allocator(const Site& site)
    : site_(site),
      addresses_host_(site.device.has(::sycl::aspect::usm_system_allocations)),
      level_zero_(level_zero_of(site)) {}

std::size_t Allocator::free_bytes() const {
  if (site_.device.is_cpu()) return cpu::host().free_bytes();
  return guarded("tell what is free", [&] {
    return site_.device.has(::sycl::aspect::ext_intel_free_memory)
               ? site_.device.get_info<::sycl::ext::intel::info::device::free_memory>()
               : site_.device.get_info<::sycl::info::device::global_mem_size>();
  });
}

std::shared_ptr<Memory> Allocator::allocate(std::size_t bytes) const {
  return level_zero_       ? level_zero_->allocate(bytes)
         : addresses_host_ ? cpu::host().allocate(bytes)
                           : allocate_for_threads(bytes);
}

std::shared_ptr<Memory> Allocator::allocate_for_threads(std::size_t bytes) const {
  if (level_zero_) return level_zero_->allocate(bytes);
  // Asked first, since the CPU promises any amount, and then kills the process that touches it.
  const std::size_t room = free_bytes();
  if (bytes <= room) {
    auto memory = guarded("allocate", [&] {
      return std::make_shared<Usm>(site_, round_up(std::max<std::size_t>(bytes, 1), page));
    });
    if (memory->bytes().data() != nullptr) return memory;
  }
  throw OutOfMemory(fmt::format(
      "cannot allocate {} ({} bytes) on the SYCL device: only {} is free, and {} can be had at once",
      format_bytes(bytes), bytes, format_bytes(room),
      format_bytes(site_.device.get_info<::sycl::info::device::max_mem_alloc_size>())));
}

std::shared_ptr<Memory> Allocator::import(const Descriptor& descriptor, std::size_t bytes) const {
  if (level_zero_) return level_zero_->import(descriptor, bytes);
  if (addresses_host_) return cpu::host().import(descriptor, bytes);
  throw Unavailable("this SYCL device cannot address the memory of another process");
}

void Allocator::admit(const Memory& memory) const {
  if (level_zero_) return level_zero_->admit(memory);
  const auto* usm = dynamic_cast<const Usm*>(&memory);
  if (site_.device.is_cpu() || usm == nullptr || usm->site().device == site_.device) return;
  guarded("reach a peer's device", [&] {
    ::sycl::device own = site_.device;
    if (!own.ext_oneapi_can_access_peer(usm->site().device,
                                        ::sycl::ext::oneapi::peer_access::atomics_supported))
      throw Unavailable("this SYCL device has no peer access, with atomics, to another rank's");
    own.ext_oneapi_enable_peer_access(usm->site().device);
  });
}

bool Allocator::starts_clear(const Memory& memory) const {
  return !level_zero_ && dynamic_cast<const Usm*>(&memory) == nullptr;
}

bool Allocator::reaches(const void* address) const {
  return addresses_host_ || guarded("examine a pointer", [&] {
           return ::sycl::get_pointer_type(address, site_.context) != ::sycl::usm::alloc::unknown;
         });
}

// Pages are kept for reuse, since freeing may wait for kernels that wait for this rank.
std::shared_ptr<void> Allocator::host_memory(std::size_t bytes) {
  return spare_pages_.take(bytes, [&] {
    void* fresh = guarded("allocate", [&] { return ::sycl::aligned_alloc_host(page, bytes, site_.context); });
    if (fresh == nullptr) throw OutOfMemory("SYCL cannot allocate host memory");
    return fresh;
  });
}

}  // namespace peerloom::backend::sycl
