#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <functional>
#include <stdexcept>

#include "kernel/cache.hpp"
#include "support/temporary_folder.hpp"

namespace peerloom::kernel {

/// Its binary is the source's text and the target, with one kernel, "main".
struct FakeCompiler final : backend::Compiler {
  std::string identity() override { return release; }
  std::string version() override { return release; }
  std::vector<std::string> exact_arithmetic() const override { return {}; }
  backend::Binary compile(const Source& source, const std::string& target) override {
    ++compilations;
    if (meanwhile) meanwhile();
    return {source.text + " for " + target, {{"main", "main", {}}}, ""};
  }

  std::string release = "1.0";
  std::function<void()> meanwhile;
  std::atomic<int> compilations = 0;
};

/// It only loads. With a `driver`, it makes native code as a SYCL device does.
struct FakeDevice final : backend::Accelerator {
  explicit FakeDevice(int device_index) : number(device_index) {}

  Backend backend() const override { return Backend::cuda; }
  int index() const override { return number; }
  std::string target() const override { return kind; }
  bool runs(const std::string& other) const override { return other == kind || other == "portable"; }
  std::string native_target() const override { return driver; }
  backend::Module load(const backend::Binary& binary, std::string_view native_code) override {
    ++loads;
    const std::string native = driver.empty() ? "" : driver + binary.code;
    translations += native_code == native ? 0 : 1;
    if (native_code != native && meanwhile) meanwhile();
    return {std::vector<backend::Kernel>(binary.kernels.size(), {this}), native_code == native ? "" : native};
  }

  [[noreturn]] static void unused() { throw std::logic_error("the cache has no use for this"); }
  std::string name() const override { unused(); }
  Identity identity() const override { unused(); }
  int compute_units() const override { unused(); }
  std::size_t free_bytes() override { unused(); }
  std::shared_ptr<backend::Memory> allocate(std::size_t) override { unused(); }
  std::shared_ptr<backend::Memory> import(const Descriptor&, std::size_t) override { unused(); }
  void admit(const backend::Memory&) override { unused(); }
  std::unique_ptr<backend::Queue> create_queue() override { unused(); }
  void synchronize(Stream) override { unused(); }
  void copy(void*, const void*, std::size_t, Stream) override { unused(); }
  void clear_new(const backend::Memory&, Stream) override { unused(); }
  bool reaches(const void*) override { unused(); }
  std::shared_ptr<void> host_memory(std::size_t /*bytes*/) override { unused(); }
  void launch(backend::Kernel, const Grid&, std::span<const void* const>, Stream) override { unused(); }
  std::unique_ptr<backend::Event> create_event() override { unused(); }
  std::uint64_t stream_id(Stream) override { unused(); }
  void follow_default_stream(Stream) override { unused(); }
  std::uint64_t capture_id(Stream) override { unused(); }
  std::unique_ptr<backend::Graph> capture(Stream, const std::function<void()>&) override { unused(); }

  int number;
  std::string kind = "small";
  std::string driver;
  /// Called during each translation.
  std::function<void()> meanwhile;
  int loads = 0;
  int translations = 0;
};

inline void open_gate(backend::Accelerator& /*device*/, const std::function<void()>& load) { load(); }

/// A cache of 64 fake devices over a folder of its own.
class CacheTest : public testing::Test {
 public:
  CacheTest() {
    for (int index = 0; index < 64; ++index) devices.emplace_back(index);
    settings.cache_dir = folder / "cache";
    settings.cache_bytes = 1 << 20;
    settings.log = LogLevel::off;
    restart();
  }

  /// Forgets what a new process would not know.
  void restart() {
    cache.emplace(Backend::cuda, compiler,
                  [this](int index) -> backend::Accelerator& { return devices.at(index); });
  }
  Bundle build(const DeviceSet& set = {0}) { return cache->build(source, set, settings, open_gate); }
  Origin origin_after_restart() {
    restart();
    return build().origin;
  }

  test::TemporaryFolder folder;
  Settings settings;
  FakeCompiler compiler;
  std::deque<FakeDevice> devices;
  std::optional<Cache> cache;
  Source source{.name = "fake.cu", .text = "text"};
};

}  // namespace peerloom::kernel
