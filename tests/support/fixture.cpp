#include "support/fixture.hpp"

#include <cstdlib>
#include <ostream>
#include <thread>

#include "base/names.hpp"

namespace peerloom::test {

std::ostream& operator<<(std::ostream& out, const Mode& mode) {
  return out << name_of(mode.backend) << (mode.processes ? "_processes" : "_threads")
             << (mode.hosts ? "_on_hosts" : "");
}

void require_device(Backend backend) {
  if (Device::count(backend) != 0) return;
  ASSERT_FALSE(is_rank_process()) << "a rank cannot see the device that its test saw";
  if (backend == Backend::cuda) GTEST_SKIP() << "there is no CUDA device";
  ASSERT_EQ(std::getenv("CI"), nullptr) << "CI may not skip SYCL; 'peerloom info' says why it has no device";
  GTEST_SKIP() << "there is no SYCL device; see docs/sycl.md";
}

void RankTest::SetUp() {
  require_device(backend());
  options_.backend = backend();
  options_.timeout = std::chrono::seconds(30);
}

double RankTest::shorten_timeout() {
  // It also bounds start-up and, on a device, the wait for a peer that is compiling.
  const double seconds = runs_kernels() ? 2.0 : 1.0;
  options_.timeout = std::chrono::duration<double>(seconds);
  return seconds;
}

Job RankTest::job(int size) const {
  Job job{.size = size, .ranks_per_process = GetParam().processes ? 1 : 0, .options = options_};
  if (across_hosts() && job.options.pose_hosts.empty()) job.options.pose_hosts = {(size + 1) / 2};
  return job;
}

void RankTest::launch(int size, const std::function<void(Rank&)>& body) const {
  run_job(job(size), [&](Rank& rank) {
    // Processes can be slow to start, above all on a GPU, and that must not count against a short timeout.
    if (runs_kernels()) Device(backend()).allocate(1);
    rank.meet();
    body(rank);
  });
}

void RankTest::run(int size, const std::function<void(Group&, Rank&)>& body) const {
  launch(size, [&](Rank& rank) {
    Group group = rank.join();
    body(group, rank);
    group.close();
  });
}

void RankTest::run(int size, const std::function<void(Group&)>& body) const {
  run(size, [&](Group& group, Rank&) { body(group); });
}

void linger(std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }

}  // namespace peerloom::test
