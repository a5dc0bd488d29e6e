#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace peerloom::cli {

using Variables = std::map<std::string, std::string>;

/// Child processes that each lead a session. So a signal from the terminal, or to this process's group,
/// reaches them only if it is passed on, and whatever they start in turn can be found.
///
/// Nothing in these sessions outlives this object, nor this process, however that ends.
class Sessions {
 public:
  /// The children start with `signal_mask`.
  explicit Sessions(const sigset_t& signal_mask);
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  ~Sessions();

  /// Starts one more child with `variables` added to its environment; an empty value removes one. Only the
  /// first child reads standard input. Throws `InvalidArgument` if the command cannot be run.
  void start(const std::vector<std::string>& command, const Variables& variables);

  /// The children, in the order they started. Wait for them only with `WNOWAIT`: as long as a child is not
  /// reaped, no stranger can get its number and be taken for a member of its session.
  const std::vector<pid_t>& leaders() const { return leaders_; }

  /// Signals each child's process group, as a terminal would.
  void signal_groups(int signal) const;
  /// Signals every process in the sessions, and says whether any was alive. Signal 0 only asks.
  bool signal_all(int signal) const;

 private:
  void become_child(char* const* argv, const Variables& variables, pid_t parent) const;

  sigset_t signal_mask_;
  std::vector<pid_t> leaders_;
  /// The guard is a process that kills the sessions once the lifeline, a pipe to it, closes.
  pid_t guard_ = -1;
  Descriptor lifeline_;
};

}  // namespace peerloom::cli
