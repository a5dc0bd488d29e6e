#include "backend/cpu/free_memory.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace peerloom::backend::cpu {
namespace {

namespace fs = std::filesystem;

class FreeMemory : public testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemTotal: 900 kB\nMemFree: 10 kB\nMemAvailable: 100 kB\n"); }
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }
  std::size_t free() const { return free_memory(root_.string()); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / ("peerloom-free-memory-" + std::to_string(::getpid()));
};

TEST_F(FreeMemory, IsWhatTheKernelSaysWithNoLimit) {
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(free(), 102400);
}

TEST_F(FreeMemory, HeedsTheTightestGroupAboveAndCountsCacheAsFree) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "90000\n");
  write("sys/fs/cgroup/job/memory.max", "50000\n");
  write("sys/fs/cgroup/job/memory.current", "45000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 2000\n");
  EXPECT_EQ(free(), 7000);
}

TEST_F(FreeMemory, HeedsVersion1InAContainer) {
  write("proc/self/cgroup", "5:cpu:/elsewhere\n4:memory:/docker/unseen\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "9000\n");
  EXPECT_EQ(free(), 0);
}

}  // namespace
}  // namespace peerloom::backend::cpu
