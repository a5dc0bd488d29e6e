#pragma once

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "peerloom/group.hpp"
#include "support/job.hpp"

namespace peerloom::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// Where the ranks of a test run, and as what.
struct Mode {
  Backend backend;
  bool processes;
  /// The ranks pose as two hosts, of which the first has the larger half.
  bool hosts = false;
};

/// "cpu_threads". It names the instances of a test.
std::ostream& operator<<(std::ostream& out, const Mode& mode);

inline constexpr Mode cpu_threads{Backend::cpu, false};
inline constexpr Mode cpu_processes{Backend::cpu, true};
inline constexpr Mode cuda_threads{Backend::cuda, false};
inline constexpr Mode cuda_processes{Backend::cuda, true};
inline constexpr Mode sycl_threads{Backend::sycl, false};
inline constexpr Mode sycl_processes{Backend::sycl, true};

/// Processes take a second each to start on a GPU, and then take turns on it, so most tests leave them out.
inline constexpr std::array usual_modes{cpu_threads, cpu_processes, cuda_threads, sycl_threads};
/// For tests of memory and of failures, in which SYCL's processes go another way than its threads.
inline constexpr std::array wider_modes{cpu_threads, cpu_processes, cuda_threads, sycl_threads,
                                        sycl_processes};
inline constexpr std::array all_modes{cpu_threads,    cpu_processes, cuda_threads,
                                      cuda_processes, sycl_threads,  sycl_processes};
inline constexpr std::array thread_modes{cpu_threads, cuda_threads, sycl_threads};
inline constexpr std::array process_modes{cpu_processes, cuda_processes, sycl_processes};
inline constexpr std::array cpu_modes{cpu_threads, cpu_processes};
/// Those in which a stream has work that is not done yet.
inline constexpr std::array device_modes{cuda_threads, sycl_threads, sycl_processes};

/// Skips the current test if the backend has no device. In CI only CUDA may lack one.
void require_device(Backend backend);

/// The fixture of every test that has ranks. It skips the test if the backend has no device.
class RankTest : public testing::TestWithParam<Mode> {
 protected:
  void SetUp() override;

  static Backend backend() { return GetParam().backend; }
  static bool across_hosts() { return GetParam().hosts; }
  static bool on_gpu() { return backend() == Backend::cuda; }
  /// A kernel takes ten times as long to compile as on CUDA, so tests sweep fewer combinations.
  static bool on_sycl() { return backend() == Backend::sycl; }
  static bool runs_kernels() { return backend() != Backend::cpu; }
  /// What the ranks of the next job join with.
  Options& options() { return options_; }
  /// Sets a timeout for a test that lets it expire, and returns it in seconds.
  double shorten_timeout();

  Job job(int size) const;
  /// Runs ranks that have yet to join a group.
  void launch(int size, const std::function<void(Rank&)>& body) const;
  /// Runs the ranks of a group, which must then close with no failure that it has not thrown.
  void run(int size, const std::function<void(Group&, Rank&)>& body) const;
  void run(int size, const std::function<void(Group&)>& body) const;

 private:
  Options options_;
};

/// Thread ranks of one process would share SYCL's few queues, so there they are processes.
inline constexpr std::array modes_across_hosts{
    Mode{Backend::cpu, false, true}, Mode{Backend::cuda, false, true}, Mode{Backend::sycl, true, true}};

/// Gives peers the time to get as far as they can. No test depends on its being enough.
void linger(std::chrono::milliseconds time = std::chrono::milliseconds(50));

}  // namespace peerloom::test

/// Declares a suite whose tests run in each of `modes`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define PEERLOOM_RANK_SUITE(Suite, ...)     \
  using Suite = ::peerloom::test::RankTest; \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(__VA_ARGS__), ::testing::PrintToStringParamName())

/// Runs a suite across hosts as well.
#define PEERLOOM_ALSO_ACROSS_HOSTS(Suite, ...)                             \
  INSTANTIATE_TEST_SUITE_P(Hosts, Suite, ::testing::ValuesIn(__VA_ARGS__), \
                           ::testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)
