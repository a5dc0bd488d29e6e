// The calls to Level Zero, against a stand-in that keeps the specification's rules and hands out host memory.
// It shows that they are in order and balanced, not that a GPU accepts them.

#include "backend/sycl/plugin/level_zero.hpp"

#ifdef PEERLOOM_HAVE_LEVEL_ZERO

#include <gmock/gmock.h>
#include <level_zero/ze_api.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <set>

#include "peerloom/error.hpp"
#include "support/process_state.hpp"

namespace peerloom::test {
namespace {

namespace level_zero = backend::sycl::level_zero;

constexpr ze_result_t ok = ZE_RESULT_SUCCESS;

struct StandIn {
  struct Allocation {
    Descriptor file;
    std::size_t bytes = 0;
    bool opened = false;
    std::set<void*> resident_on{};
  };

  void* map(Descriptor file, bool opened) {
    const auto bytes = static_cast<std::size_t>(::lseek(file.get(), 0, SEEK_END));
    void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    allocations[start] = {std::move(file), bytes, opened};
    return start;
  }

  ze_result_t unmap(void* start, bool opened) {
    EXPECT_EQ(allocations.at(start).opened, opened) << "what is opened is closed, and all else is freed";
    ::munmap(start, allocations.at(start).bytes);
    allocations.erase(start);
    return ok;
  }

  std::map<const void*, Allocation> allocations;
  bool makes_foreign_handles = true;
  bool peers = true;
};
StandIn driver;

int descriptor_in(const ze_ipc_mem_handle_t& handle) {
  int number = 0;
  std::memcpy(&number, handle.data, sizeof number);
  return number;
}

ze_result_t wrap(int descriptor, ze_ipc_mem_handle_t* handle) {
  std::memcpy(handle->data, &descriptor, sizeof descriptor);
  return ok;
}

ze_result_t allocate(void*, const ze_device_mem_alloc_desc_t* description, std::size_t bytes, std::size_t,
                     void*, void** start) {
  EXPECT_EQ(description->stype, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  if (bytes > 1 << 30) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  const ze_structure_type_t extension = static_cast<const ze_base_desc_t*>(description->pNext)->stype;
  if (extension == ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD) {
    const int given = static_cast<const ze_external_memory_import_fd_t*>(description->pNext)->fd;
    *start = driver.map(Descriptor(::dup(given)), false);
    return ok;
  }
  EXPECT_EQ(extension, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC);
  Descriptor file(::memfd_create("gpu", MFD_CLOEXEC));
  EXPECT_EQ(::ftruncate(file.get(), static_cast<off_t>(bytes)), 0);
  *start = driver.map(std::move(file), false);
  return ok;
}

void* lookup(const char* name) {
  const auto entry = [](auto function) { return reinterpret_cast<void*>(+function); };
  using Handle = ze_ipc_mem_handle_t;
  const std::map<std::string, void*> functions{
      {"zeMemAllocDevice", entry(allocate)},
      {"zeMemFree", entry([](void*, void* start) { return driver.unmap(start, false); })},
      {"zeMemCloseIpcHandle", entry([](void*, void* start) { return driver.unmap(start, true); })},
      {"zeContextMakeMemoryResident", entry([](void*, void* device, void* start, std::size_t) {
         driver.allocations.at(start).resident_on.insert(device);
         return ok;
       })},
      {"zeDeviceCanAccessPeer", entry([](void*, void*, ze_bool_t* can) {
         *can = static_cast<ze_bool_t>(driver.peers);
         return ok;
       })},
      {"zeMemGetIpcHandle", entry([](void*, void* start, Handle* handle) {
         return wrap(::dup(driver.allocations.at(start).file.get()), handle);
       })},
      {"zeMemPutIpcHandle",
       entry([](void*, Handle handle) { return static_cast<ze_result_t>(::close(descriptor_in(handle))); })},
      {"zeMemOpenIpcHandle", entry([](void*, void*, Handle handle, ze_ipc_memory_flags_t, void** start) {
         *start = driver.map(Descriptor(::dup(descriptor_in(handle))), true);
         return ok;
       })},
      {"zeMemGetFileDescriptorFromIpcHandleExp", entry([](void*, Handle handle, std::uint64_t* number) {
         *number = descriptor_in(handle);
         return ok;
       })},
      {"zeMemGetIpcHandleFromFileDescriptorExp", entry([](void*, std::uint64_t number, Handle* handle) {
         return driver.makes_foreign_handles ? wrap(static_cast<int>(number), handle)
                                             : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
       })}};
  return functions.at(name);
}

class LevelZero : public testing::Test {
 protected:
  void SetUp() override { driver = {}; }
  void TearDown() override {
    EXPECT_TRUE(driver.allocations.empty());
    EXPECT_EQ(open_files().size(), files_);
  }

  std::unique_ptr<level_zero::Allocator> gpu(int index) {
    return level_zero::make_allocator(lookup, &driver, &devices_.at(index));
  }
  static std::size_t residences(const backend::Memory& memory) {
    return driver.allocations.at(memory.bytes().data()).resident_on.size();
  }

 private:
  std::size_t files_ = open_files().size();
  std::array<int, 2> devices_{};
};

TEST_F(LevelZero, APeerMapsMemoryFromItsDescriptorWithEitherKindOfDriver) {
  const auto owner = gpu(0);
  const auto peer = gpu(1);
  for (const bool by_handle : {true, false}) {
    driver.makes_foreign_handles = by_handle;
    const auto memory = owner->allocate(100);
    const auto seen = peer->import(memory->share(), memory->bytes().size());
    EXPECT_EQ(driver.allocations.at(seen->bytes().data()).opened, by_handle);
    EXPECT_EQ(residences(*seen), 1U);
    memory->bytes()[99] = std::byte{7};
    EXPECT_EQ(seen->bytes()[99], std::byte{7});
  }
}

TEST_F(LevelZero, ThreadsNeedPeerAccess) {
  const auto owner = gpu(0);
  const auto memory = owner->allocate(0);
  driver.peers = false;
  owner->admit(*memory);
  EXPECT_THROW(gpu(1)->admit(*memory), Unavailable);
  driver.peers = true;
  gpu(1)->admit(*memory);
  EXPECT_EQ(residences(*memory), 2U);
}

TEST_F(LevelZero, SaysWhatIsMissing) {
  for (const std::size_t bytes : {std::size_t{1} << 40, ~std::size_t{0}})
    EXPECT_THROW(gpu(0)->allocate(bytes), OutOfMemory);
  const auto old = [](const char* name) {
    return std::string_view(name) == "zeMemPutIpcHandle" ? nullptr : lookup(name);
  };
  EXPECT_THAT([&] { level_zero::make_allocator(old, nullptr, nullptr); },
              testing::ThrowsMessage<Unavailable>(testing::HasSubstr("zeMemPutIpcHandle")));
}

}  // namespace
}  // namespace peerloom::test

#else

#include <gtest/gtest.h>

#include <cstdlib>

TEST(LevelZero, IsCompiled) {
  ASSERT_EQ(std::getenv("CI"), nullptr) << "CI may not skip Level Zero: install libze-dev";
  GTEST_SKIP() << "Level Zero's headers (libze-dev) are not installed";
}

#endif
