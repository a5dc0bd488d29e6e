// Nothing left behind, no one let in.

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "group/id.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/process_state.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Containment, process_modes);
PEERLOOM_RANK_SUITE(Strangers, cpu_modes);

/// Only root can run a rank as another user.
PEERLOOM_RANK_SUITE(AnotherUser, ::geteuid() == 0 ? std::vector{cpu_processes} : std::vector<Mode>());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AnotherUser);

using Names = std::vector<std::string>;

/// Covers /dev/shm with a tiny, read-only file system for this process alone, where that is permitted.
void take_away_dev_shm() {
  if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
    return;
  ::mount("none", "/dev/shm", "tmpfs", MS_RDONLY, "size=4k");
}

/// So that what a driver opens or writes for itself is not laid to the group.
void start_driver(Backend backend) { std::ignore = Device(backend).allocate(1); }

Names shared_files_that_have_names() {
  Names files = shared_mappings();
  std::erase_if(files, [](const std::string& file) {
    // The second is how the kernel shows anonymous memory, and the last two are GPUs.
    return file.starts_with("/memfd:") || file == "/dev/zero" || file.starts_with("/dev/nvidia") ||
           file.starts_with("/dev/dri/");
  });
  return files;
}

TEST_P(Containment, SharedMemoryNeedsNoDevShmAndNoOtherFile) {
  launch(3, [](Rank& rank) {
    take_away_dev_shm();
    start_driver(backend());
    const Names before = shared_files_that_have_names();
    Group group = rank.join();
    Trial trial(group, 2 * mib);
    for (const Memory memory : memories) EXPECT_TRUE(trial.run(Call{.count = 400'001}.in(memory)));
    EXPECT_EQ(shared_files_that_have_names(), before);
  });
}

TEST_P(Containment, AKilledJobLeavesNothingAndItsIdCanBeUsedAgain) {
  Job doomed = job(3);
  doomed.id = Id::create();
  const Names left = run_job(doomed, [](Rank& rank) {
    start_driver(backend());
    const std::string folder = rank.folder();
    for (const char* name : {"TMPDIR", "XDG_RUNTIME_DIR", "HOME"}) ::setenv(name, folder.c_str(), 1);
    ASSERT_EQ(::chdir(folder.c_str()), 0);
    const Names files = shared_files_that_have_names();
    const Names sockets = socket_files();
    Group group = rank.join();
    Trial trial(group, kib);
    EXPECT_TRUE(trial.run({.count = 10}));
    // Whatever has no name and no process of its own ends with the ranks.
    EXPECT_EQ(shared_files_that_have_names(), files);
    EXPECT_EQ(socket_files(), sockets);
    EXPECT_TRUE(::waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD);
    rank.meet();
    rank.die();
  });
  EXPECT_EQ(left, Names());
  run_job(doomed, [](Rank& rank) {
    Group group = rank.join();
    EXPECT_EQ(sum_over(group, 1), 3);
  });
}

TEST_P(Containment, AProgramThatARankStartsInheritsNothingOfTheGroup) {
  launch(2, [](Rank& rank) {
    start_driver(backend());
    const Names before = inheritable_files();
    Group group = rank.join();
    const Window window = group.allocate_bytes(kib);
    EXPECT_EQ(inheritable_files(), before);
  });
}

/// While rank 0 waits for rank 1, a stranger claims to be it, again and again. The real one comes once the
/// stranger has failed the first time.
void expect_stranger_kept_out(Rank& rank, const std::function<void(const Options&)>& intrude) {
  if (rank.number() == 2) {
    rank.options().timeout = std::chrono::milliseconds(100);
    EXPECT_TRUE(eventually([&] {
      intrude(rank.options());
      rank.post(Event::ready);
      return rank.posted(Event::done);
    }));
    return;
  }
  if (rank.number() == 1) rank.await(Event::ready);
  Group group = Group::from_id(rank.id(), rank.number(), 2, rank.options());
  rank.post(Event::done);
  EXPECT_EQ(sum_over(group, 1), 2);
}

TEST_P(Strangers, WithAnotherIdNeitherJoinNorStallTheGroup) {
  launch(3, [](Rank& rank) {
    expect_stranger_kept_out(rank, [&](const Options& options) {
      // Anyone on the host can read the group's name off its socket, and would lack only the secret.
      group::Credentials guessed = group::Credentials::of(rank.id());
      guessed.secret.back() ^= 1;
      for (const Id& id : {Id::create(), std::bit_cast<Id>(guessed), Id()}) {
        EXPECT_TRUE(throws<Error>([&] { Group::from_id(id, 1, 2, options); }));
      }
    });
  });
}

TEST_P(AnotherUser, IsKeptOutEvenWithTheRightId) {
  launch(3, [](Rank& rank) {
    expect_stranger_kept_out(rank, [&](const Options& options) {
      constexpr uid_t nobody = 65534;
      ASSERT_EQ(::setuid(nobody), 0);
      EXPECT_TRUE(throws<Error>([&] { Group::from_id(rank.id(), 1, 2, options); }));
    });
  });
}

}  // namespace
}  // namespace peerloom::test
