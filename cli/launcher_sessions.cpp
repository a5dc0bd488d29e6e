#include "launcher_sessions.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

pid_t fork_process() {
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot start a process");
  return pid;
}

bool send_number(const Descriptor& pipe, int number) {
  return ::write(pipe.get(), &number, sizeof number) == sizeof number;
}

bool receive_number(const Descriptor& pipe, int& number) {
  return TEMP_FAILURE_RETRY(::read(pipe.get(), &number, sizeof number)) == sizeof number;
}

/// A process that has ended keeps its folder in /proc until it is reaped, but not its link to a program.
bool has_ended(const std::filesystem::path& process) {
  char first = 0;
  return ::readlink((process / "exe").c_str(), &first, 1) < 0;
}

bool signal_sessions(const std::vector<pid_t>& sessions, int signal) {
  bool any = false;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (pid <= 0 || std::ranges::find(sessions, ::getsid(pid)) == sessions.end()) continue;
    if (::kill(pid, signal) == 0 && !has_ended(entry->path())) any = true;
  }
  return any;
}

/// The guard's whole life. The kernel can kill a child when its parent dies, but not a child's children, as
/// under a wrapper script.
[[noreturn]] void guard_sessions(const Descriptor& lifeline) noexcept {
  // In a session and under a name of its own, it is missed by whatever kills the launcher's group or name.
  ::setsid();
  ::prctl(PR_SET_NAME, "rank-guard");
  std::vector<pid_t> sessions;
  for (pid_t session = 0; receive_number(lifeline, session);) sessions.push_back(session);
  for (const pid_t session : sessions) ::kill(-session, SIGKILL);
  // More than once, since a member may fork while /proc is being read.
  for (int round = 0; round < 200 && signal_sessions(sessions, SIGKILL); ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  ::_exit(0);
}

}  // namespace

Sessions::Sessions(const sigset_t& signal_mask) : signal_mask_(signal_mask) {
  Pipe lifeline = open_pipe();
  guard_ = fork_process();
  if (guard_ == 0) {
    lifeline.writer = Descriptor();
    guard_sessions(lifeline.reader);
  }
  lifeline_ = std::move(lifeline.writer);
}

Sessions::~Sessions() {
  signal_groups(SIGKILL);
  lifeline_ = Descriptor();
  TEMP_FAILURE_RETRY(::waitpid(guard_, nullptr, 0));
  for (const pid_t leader : leaders_) TEMP_FAILURE_RETRY(::waitpid(leader, nullptr, 0));
}

void Sessions::start(const std::vector<std::string>& command, const Variables& variables) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  // It closes with nothing written if, and when, the child has become the command.
  Pipe failure = open_pipe();
  const pid_t parent = ::getpid();
  const pid_t child = fork_process();
  if (child == 0) {
    become_child(argv.data(), variables, parent);
    send_number(failure.writer, errno);
    ::_exit(127);
  }
  leaders_.push_back(child);
  failure.writer = Descriptor();
  if (int error = 0; receive_number(failure.reader, error)) {
    const bool searched = error == ENOENT && command[0].find('/') == std::string::npos;
    throw InvalidArgument(fmt::format("cannot run {}: {}", quote(command[0]),
                                      searched ? "it is not on the PATH" : std::strerror(error)));
  }
}

/// Returns only on failure, with the reason in `errno`.
void Sessions::become_child(char* const* argv, const Variables& variables, pid_t parent) const {
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // In case the guard is killed along with the launcher.
  if (::getppid() != parent || !send_number(lifeline_, ::getpid())) return;
  if (!leaders_.empty()) {
    ::close(STDIN_FILENO);
    if (::open("/dev/null", O_RDONLY) < 0) return;
  }
  for (const auto& [name, value] : variables) {
    if ((value.empty() ? ::unsetenv(name.c_str()) : ::setenv(name.c_str(), value.c_str(), 1)) != 0) return;
  }
  ::sigprocmask(SIG_SETMASK, &signal_mask_, nullptr);
  ::execvp(argv[0], argv);
}

void Sessions::signal_groups(int signal) const {
  for (const pid_t leader : leaders_) ::kill(-leader, signal);
}

bool Sessions::signal_all(int signal) const { return signal_sessions(leaders_, signal); }

}  // namespace peerloom::cli
