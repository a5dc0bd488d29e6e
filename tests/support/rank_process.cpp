#include "support/rank_process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace peerloom::test {
namespace {

constexpr const char* variable = "API_TESTS_ASSIGNMENT";

std::vector<std::string> environment_for(const Assignment& assignment) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // Sharding, repeating and reporting are for the test as a whole, not for each of its ranks.
    if (!std::string_view(*entry).starts_with("GTEST_")) entries.emplace_back(*entry);
  }
  std::ostringstream text;
  text << variable << '=' << assignment.job << ' ' << assignment.first_rank << ' '
       << assignment.board_descriptor;
  entries.push_back(text.str());
  return entries;
}

std::vector<std::string> arguments_for_current_test() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return {program_invocation_name, "--gtest_brief=1",
          std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()};
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::optional<Assignment> own_assignment() {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  Assignment assignment;
  std::istringstream(text) >> assignment.job >> assignment.first_rank >> assignment.board_descriptor;
  return assignment;
}

RankProcess::RankProcess(const Assignment& assignment) : output_(::memfd_create("output", MFD_CLOEXEC)) {
  if (!output_) throw_errno("cannot make a file for a rank's output");
  std::vector<std::string> arguments = arguments_for_current_test();
  std::vector<std::string> environment = environment_for(assignment);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  // Duplicating a descriptor onto itself keeps it open across the exec.
  ::posix_spawn_file_actions_adddup2(&actions, assignment.board_descriptor, assignment.board_descriptor);
  const int error = ::posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, pointers_to(arguments).data(),
                                  pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) throw_errno("cannot start a rank");
}

RankProcess::~RankProcess() {
  if (status_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

std::optional<int> RankProcess::status() {
  if (int result = 0; !status_ && ::waitpid(pid_, &result, WNOHANG) == pid_) status_ = result;
  return status_;
}

std::string RankProcess::output() const {
  std::string text;
  std::array<char, 4096> block{};
  for (;;) {
    const ssize_t got = ::pread(output_.get(), block.data(), block.size(), static_cast<off_t>(text.size()));
    if (got <= 0) return text;
    text.append(block.data(), static_cast<std::size_t>(got));
  }
}

}  // namespace peerloom::test
