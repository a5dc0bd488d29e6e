#include "backend/sycl/plugin/level_zero.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <level_zero/ze_api.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

// From version 1.6 of the specification. Headers that have them check these against their own.
// NOLINTBEGIN(readability-identifier-naming, readability-redundant-declaration)
extern "C" {
ze_result_t ZE_APICALL zeMemGetFileDescriptorFromIpcHandleExp(ze_context_handle_t, ze_ipc_mem_handle_t,
                                                              uint64_t*);
ze_result_t ZE_APICALL zeMemGetIpcHandleFromFileDescriptorExp(ze_context_handle_t, uint64_t,
                                                              ze_ipc_mem_handle_t*);
ze_result_t ZE_APICALL zeMemPutIpcHandle(ze_context_handle_t, ze_ipc_mem_handle_t);
}
// NOLINTEND(readability-identifier-naming, readability-redundant-declaration)

namespace peerloom::backend::sycl::level_zero {
namespace {

/// The size of a GPU's large pages.
constexpr std::size_t granule = std::size_t{2} << 20;
constexpr std::size_t alignment = std::size_t{64} << 10;

void check(ze_result_t result, const char* call) {
  if (result == ZE_RESULT_SUCCESS) return;
  throw Error(fmt::format("{} failed with Level Zero error {:#x}", call, static_cast<unsigned>(result)));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, which give both the type and the symbol
#define PEERLOOM_ENTRY(member, name) \
  decltype(&name) member = reinterpret_cast<decltype(&name)>(require(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Driver {
  void* require(const char* name) const {
    if (void* function = lookup(name)) return function;
    throw Unavailable(fmt::format("Level Zero's loader is too old: it lacks {}", name));
  }

  Lookup lookup;
  ze_context_handle_t context;
  ze_device_handle_t device;
  PEERLOOM_ENTRY(allocate, zeMemAllocDevice);
  PEERLOOM_ENTRY(free, zeMemFree);
  PEERLOOM_ENTRY(make_resident, zeContextMakeMemoryResident);
  PEERLOOM_ENTRY(can_access_peer, zeDeviceCanAccessPeer);
  PEERLOOM_ENTRY(get_handle, zeMemGetIpcHandle);
  PEERLOOM_ENTRY(put_handle, zeMemPutIpcHandle);
  PEERLOOM_ENTRY(open_handle, zeMemOpenIpcHandle);
  PEERLOOM_ENTRY(close_handle, zeMemCloseIpcHandle);
  PEERLOOM_ENTRY(descriptor_of_handle, zeMemGetFileDescriptorFromIpcHandleExp);
  PEERLOOM_ENTRY(handle_of_descriptor, zeMemGetIpcHandleFromFileDescriptorExp);

  /// `extension` says how the memory is shared.
  ze_result_t allocate_with(const void* extension, std::size_t bytes, void** data) const {
    const ze_device_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, extension, 0, 0};
    return allocate(context, &description, bytes, alignment, device, data);
  }
};

#undef PEERLOOM_ENTRY

class Mapping final : public Memory {
 public:
  /// `opened` is whether it came from `zeMemOpenIpcHandle`. A driver may need `source` until the end.
  Mapping(const Driver& driver, void* data, std::size_t bytes, bool opened, Descriptor source)
      : driver_(driver), data_(data), bytes_(bytes), opened_(opened), source_(std::move(source)) {}
  ~Mapping() override {
    if (birthplace_.forked()) return;
    if (opened_) {
      driver_.close_handle(driver_.context, data_);
    } else {
      driver_.free(driver_.context, data_);
    }
  }

  ze_device_handle_t device() const { return driver_.device; }
  std::span<std::byte> bytes() const override { return {static_cast<std::byte*>(data_), bytes_}; }

  /// On Linux a handle is a descriptor, whose number means nothing to a peer. So the descriptor travels.
  Descriptor share() const override {
    ze_ipc_mem_handle_t handle{};
    check(driver_.get_handle(driver_.context, data_, &handle), "zeMemGetIpcHandle");
    std::uint64_t number = 0;
    const ze_result_t result = driver_.descriptor_of_handle(driver_.context, handle, &number);
    // A copy, since putting the handle back closes the driver's.
    Descriptor copy(result == ZE_RESULT_SUCCESS ? ::fcntl(static_cast<int>(number), F_DUPFD_CLOEXEC, 0) : -1);
    driver_.put_handle(driver_.context, handle);
    check(result, "zeMemGetFileDescriptorFromIpcHandleExp");
    if (!copy) throw OutOfMemory("cannot share a GPU's memory: too many open files (ulimit -n)");
    return copy;
  }

 private:
  Birthplace birthplace_;
  const Driver& driver_;
  void* data_;
  std::size_t bytes_;
  bool opened_;
  Descriptor source_;
};

class GpuAllocator final : public Allocator {
 public:
  explicit GpuAllocator(Driver driver) : driver_(std::move(driver)) {}

  std::shared_ptr<Memory> allocate(std::size_t bytes) override {
    // Asking to export keeps the driver from carving it out of a pool, whose descriptor would be the pool's.
    const ze_external_memory_export_desc_t exported{ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC, nullptr,
                                                    ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF};
    const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), granule);
    void* data = nullptr;
    const ze_result_t result =
        size < bytes ? ZE_RESULT_ERROR_UNSUPPORTED_SIZE : driver_.allocate_with(&exported, size, &data);
    if (result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY || result == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY ||
        result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE) {
      throw OutOfMemory(
          fmt::format("cannot allocate {} ({} bytes) on the GPU: {}", format_bytes(bytes), bytes,
                      result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE ? "that is more than it gives at once"
                                                                 : "there is not that much free"));
    }
    check(result, "zeMemAllocDevice");
    return resident(std::make_shared<Mapping>(driver_, data, size, false, Descriptor()));
  }

  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) override {
    Descriptor kept(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
    if (!kept) throw OutOfMemory("cannot receive a peer's memory: too many open files (ulimit -n)");
    void* data = nullptr;
    ze_ipc_mem_handle_t handle{};
    const auto number = static_cast<std::uint64_t>(kept.get());
    const bool opened =
        driver_.handle_of_descriptor(driver_.context, number, &handle) == ZE_RESULT_SUCCESS &&
        driver_.open_handle(driver_.context, driver_.device, handle, 0, &data) == ZE_RESULT_SUCCESS;
    if (!opened) {
      // Some of Intel's drivers make handles only of descriptors that the same process has exported.
      const ze_external_memory_import_fd_t imported{ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD, nullptr,
                                                    ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF, kept.get()};
      check(driver_.allocate_with(&imported, bytes, &data), "zeMemAllocDevice, for a peer's memory,");
    }
    return resident(std::make_shared<Mapping>(driver_, data, bytes, opened, std::move(kept)));
  }

  void admit(const Memory& memory) override {
    ze_device_handle_t owner = dynamic_cast<const Mapping&>(memory).device();
    if (owner == driver_.device) return;
    ze_bool_t reachable = 0;
    check(driver_.can_access_peer(driver_.device, owner, &reachable), "zeDeviceCanAccessPeer");
    if (reachable == 0) throw Unavailable("this GPU has no peer access to another rank's");
    make_resident(memory);
  }

 private:
  /// Kernels find these addresses in structs and in headers, where the driver does not look.
  void make_resident(const Memory& memory) const {
    const ze_result_t result =
        driver_.make_resident(driver_.context, driver_.device, memory.bytes().data(), memory.bytes().size());
    if (result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY) {
      throw OutOfMemory(fmt::format("cannot keep {} on the GPU", format_bytes(memory.bytes().size())));
    }
    check(result, "zeContextMakeMemoryResident");
  }

  std::shared_ptr<Memory> resident(std::shared_ptr<Memory> memory) const {
    make_resident(*memory);
    return memory;
  }

  Driver driver_;
};

}  // namespace

Lookup load() {
  void* loader = ::dlopen("libze_loader.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) throw Unavailable("cannot load Level Zero's loader, libze_loader.so.1");
  return [loader](const char* name) { return ::dlsym(loader, name); };
}

std::unique_ptr<Allocator> make_allocator(const Lookup& lookup, void* context, void* device) {
  return std::make_unique<GpuAllocator>(
      Driver{lookup, static_cast<ze_context_handle_t>(context), static_cast<ze_device_handle_t>(device)});
}

}  // namespace peerloom::backend::sycl::level_zero
