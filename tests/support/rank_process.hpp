#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/descriptor.hpp"

namespace peerloom::test {

/// What a process that was started for ranks is to run.
struct Assignment {
  /// Which of the test's jobs, counting from 0.
  int job = 0;
  int first_rank = 0;
  int board_descriptor = -1;
};

/// This process's assignment, if a `RankProcess` started it.
std::optional<Assignment> own_assignment();

/// This program, started again on the current test. It is killed if it outlasts this object.
class RankProcess {
 public:
  explicit RankProcess(const Assignment& assignment);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  /// As `waitpid` gives it, once the process has ended. Does not block.
  std::optional<int> status();
  /// All that it has printed.
  std::string output() const;

 private:
  Descriptor output_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

}  // namespace peerloom::test
