#include "launcher.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "commands.hpp"
#include "launcher_job.hpp"
#include "launcher_sessions.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
constexpr Clock::time_point never = Clock::time_point::max();

/// Peers learn of a death within one second. This leaves them the time to say so themselves.
constexpr auto grace_after_failure = 1250ms;
constexpr auto grace_after_term = 2s;
/// For ranks that save their work when the job is told to stop.
constexpr auto grace_after_interrupt = 10s;
/// A failing rank closes its group before it exits, so a peer that fails because of it may be gone first.
constexpr auto same_moment = 100ms;
/// No signal tells of the end of what the ranks left running.
constexpr auto leftover_poll = 10ms;

void say(const std::string& message) { std::fputs(fmt::format("peerloom: {}\n", message).c_str(), stderr); }

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : "unnamed";
}

/// While it lives, the signals that the launcher acts on wait to be asked for.
class SignalQueue {
 public:
  SignalQueue() {
    std::signal(SIGCHLD, SIG_DFL);  // If it was left ignored, children would vanish without a status.
    ::sigemptyset(&queued_);
    for (const int signal :
         {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH}) {
      struct sigaction action {};
      ::sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) ::sigaddset(&queued_, signal);  // As under nohup.
    }
    ::sigprocmask(SIG_BLOCK, &queued_, &original_);
  }
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue() { ::sigprocmask(SIG_SETMASK, &original_, nullptr); }

  const sigset_t& original_mask() const { return original_; }

  std::optional<siginfo_t> next(Clock::time_point deadline) const {
    const std::chrono::nanoseconds left = std::clamp<Clock::duration>(deadline - Clock::now(), 0s, 1h);
    const timespec timeout{left / 1s, (left % 1s).count()};
    siginfo_t info{};
    if (::sigtimedwait(&queued_, &info, &timeout) < 0) return std::nullopt;
    return info;
  }

  /// Lets `signal` do to this process what it would have done.
  static void suffer(int signal) {
    sigset_t one;
    ::sigemptyset(&one);
    ::sigaddset(&one, signal);
    std::raise(signal);
    ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
    ::sigprocmask(SIG_BLOCK, &one, nullptr);
  }

 private:
  sigset_t queued_{};
  sigset_t original_{};
};

struct Failure {
  int rank;
  pid_t pid;
  bool signalled;
  /// The signal, or else the exit status.
  int code;

  /// Whether this is how a program ends when it meets an error, such as the loss of a peer.
  bool may_be_effect() const { return signalled ? code == SIGABRT || code == SIGPIPE : code == 1; }

  std::string describe() const {
    return signalled ? fmt::format("rank {} (pid {}) was killed by signal {} ({})", rank, pid, code,
                                   signal_name(code))
                     : fmt::format("rank {} (pid {}) exited with status {}", rank, pid, code);
  }
};

/// Watches started ranks until all have ended.
class Supervisor {
 public:
  Supervisor(const Sessions& sessions, const SignalQueue& signals, int first_rank, bool keep_going)
      : sessions_(sessions), signals_(signals), first_rank_(first_rank), keep_going_(keep_going) {
    for (int index = 0; index < std::ssize(sessions.leaders()); ++index)
      running_.push_back(first_rank + index);
  }

  void run() {
    while (!running_.empty() || (!killed_ && sessions_.signal_all(0))) {
      if (running_.empty()) plan_ending();
      const Clock::time_point poll = running_.empty() ? Clock::now() + leftover_poll : never;
      if (const auto signal = signals_.next(std::min({report_at_, term_at_, kill_at_, poll})))
        handle(*signal);
      if (due(report_at_)) report();
      if (due(term_at_)) end_rest(SIGTERM);
      if (due(kill_at_)) end_rest(SIGKILL);
    }
    if (report_at_ != never) report();
  }

  bool failed() const { return !failures_.empty(); }
  /// The first signal that told the job to stop, or 0.
  int interrupt() const { return interrupt_; }

 private:
  /// True once for each time that is set.
  static bool due(Clock::time_point& time) {
    if (time > Clock::now()) return false;
    time = never;
    return true;
  }

  void handle(const siginfo_t& info) {
    switch (info.si_signo) {
      case SIGCHLD: collect(info.si_pid); break;
      case SIGTSTP:
        sessions_.signal_groups(SIGSTOP);  // The kernel would drop a SIGTSTP to another session.
        SignalQueue::suffer(SIGTSTP);
        sessions_.signal_groups(SIGCONT);
        break;
      case SIGUSR1:
      case SIGUSR2:
      case SIGWINCH: sessions_.signal_groups(info.si_signo); break;
      default:
        sessions_.signal_groups(info.si_signo);
        if (interrupt_ == 0) interrupt_ = info.si_signo;
        if (!std::exchange(ending_, true)) kill_at_ = Clock::now() + grace_after_interrupt;
    }
  }

  /// One SIGCHLD stands for all children that have ended since the last, and names the earliest.
  void collect(pid_t earliest) {
    const auto pid_of = [&](int rank) { return sessions_.leaders()[rank - first_rank_]; };
    std::vector<int> ranks = running_;
    std::ranges::stable_partition(ranks, [&](int rank) { return pid_of(rank) == earliest; });
    for (const int rank : ranks) {
      siginfo_t info{};
      if (::waitid(P_PID, pid_of(rank), &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        throw_errno("cannot wait for a rank");
      if (info.si_pid == 0) continue;
      std::erase(running_, rank);
      if (info.si_code == CLD_EXITED && info.si_status == 0) continue;
      failures_.push_back({rank, pid_of(rank), info.si_code != CLD_EXITED, info.si_status});
      if (keep_going_) {
        if (interrupt_ == 0) say(failures_.back().describe());
        continue;
      }
      if (failures_.size() == 1 && interrupt_ == 0) report_at_ = Clock::now() + same_moment;
      plan_ending();
    }
  }

  void plan_ending() {
    if (std::exchange(ending_, true)) return;
    term_at_ = Clock::now() + grace_after_failure;
    kill_at_ = term_at_ + grace_after_term;
  }

  void report() const {
    const auto cause = std::ranges::find_if_not(failures_, &Failure::may_be_effect);
    say((cause != failures_.end() ? *cause : failures_.front()).describe());
  }

  void end_rest(int signal) {
    say(fmt::format("ending {} with {}",
                    running_.empty() ? "what the ranks left running" : format_ranks(running_),
                    signal_name(signal)));
    sessions_.signal_all(signal);
    killed_ = signal == SIGKILL;
    if (killed_) sessions_.signal_groups(SIGKILL);  // Even where /proc is not mounted.
  }

  const Sessions& sessions_;
  const SignalQueue& signals_;
  int first_rank_;
  bool keep_going_;
  std::vector<int> running_;
  std::vector<Failure> failures_;
  int interrupt_ = 0;
  bool ending_ = false;
  bool killed_ = false;
  Clock::time_point report_at_ = never;
  Clock::time_point term_at_ = never;
  Clock::time_point kill_at_ = never;
};

}  // namespace

int launch(const Share& share, const std::vector<std::string>& command, bool keep_going) {
  if (command.empty()) throw InvalidArgument("there is no command for the ranks to run");

  const SignalQueue signals;
  std::optional<Sessions> sessions(std::in_place, signals.original_mask());
  Variables variables = share.variables;
  for (int local_rank = 0; local_rank < share.ranks; ++local_rank) {
    variables["RANK"] = std::to_string(share.first_rank + local_rank);
    variables["LOCAL_RANK"] = std::to_string(local_rank);
    sessions->start(command, variables);
  }
  Supervisor supervisor(*sessions, signals, share.first_rank, keep_going);
  supervisor.run();
  sessions.reset();

  if (!supervisor.failed()) return exit_success;
  // A shell stops its script only if the command that it waits for dies of the interrupt too.
  if (supervisor.interrupt() != 0) SignalQueue::suffer(supervisor.interrupt());
  return exit_failure;
}

}  // namespace peerloom::cli
