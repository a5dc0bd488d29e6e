#include "ranks.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "backend/device.hpp"
#include "commands.hpp"
#include "launcher.hpp"
#include "launcher_job.hpp"

namespace peerloom::cli {
namespace {

/// Throws if the backend is unavailable. A driver starts threads, which a launcher must not have, so a child
/// asks first.
void require_from_child(Backend backend) {
  if (backend == Backend::cpu) return;
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      backend::device_count(backend);
      ::_exit(exit_success);
    } catch (const Error&) {
      ::_exit(exit_failure);
    }
  }
  int status = 0;
  if (child > 0 && ::waitpid(child, &status, 0) == child && status != 0) backend::device_count(backend);
}

}  // namespace

int run_on_ranks(const Command& command, const BenchOptions& where, const Options& options,
                 const std::function<int(Group&)>& body) {
  if (!where.ranks) {
    Group world = Group::from_environment(options);
    const int exit_code = body(world);
    world.close();
    return exit_code;
  }
  if (where.threads) {
    std::atomic<int> exit_code = exit_success;
    const auto rank = [&](Group& group) {
      if (body(group) != exit_success) exit_code = exit_failure;
    };
    run_threads(*where.ranks, rank, options);
    return exit_code;
  }
  require_from_child(where.backend);
  std::vector<std::string> words = command.rank_arguments();
  words.insert(words.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return launch(job_on_this_host(*where.ranks), words);
}

void print_now(const std::string& text, std::FILE* to) {
  std::fputs(text.c_str(), to);
  std::fflush(to);
}

}  // namespace peerloom::cli
