#include "ranks.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "backend/device.hpp"
#include "commands.hpp"
#include "launcher.hpp"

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

int run_on_ranks(const BenchOptions& where, const Options& options, const std::function<int(Group&)>& body,
                 const std::function<std::vector<std::string>()>& arguments) {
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
  std::vector<std::string> command = arguments();
  command.insert(command.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return launch(*where.ranks, command);
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  // A regular file is replaced, which is up to its folder.
  const fs::path decides = fs::exists(status) && !fs::is_regular_file(status)
                               ? fs::path(path)
                               : fs::absolute(path, error).parent_path();
  if (!fs::is_directory(status) && ::access(decides.c_str(), W_OK) == 0) return;
  throw InvalidArgument(
      fmt::format("cannot write {}: {}", path,
                  std::generic_category().message(fs::is_directory(status) ? EISDIR : errno)));
}

}  // namespace peerloom::cli
