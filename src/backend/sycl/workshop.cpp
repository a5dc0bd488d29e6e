#include "backend/sycl/workshop.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::sycl {
namespace {

std::vector<std::string> environment_in(const std::string& folder) {
  constexpr std::array dropped{"TMPDIR=", "CPATH=", "C_INCLUDE_PATH=", "CPLUS_INCLUDE_PATH="};
  std::vector<std::string> entries{"TMPDIR=" + folder};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto names = [text = std::string_view(*entry)](const char* name) { return text.starts_with(name); };
    if (std::ranges::none_of(dropped, names)) entries.emplace_back(*entry);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

Workshop::Workshop() {
  std::string path = read_variable("TMPDIR").value_or("/tmp") + "/peerloom-sycl-XXXXXX";
  const std::string failure = fmt::format("cannot make {} to compile in (TMPDIR says where)", quote(path));
  if (::mkdtemp(path.data()) == nullptr) throw_errno(failure);
  folder_ = std::filesystem::absolute(path).lexically_normal();
}

Workshop::~Workshop() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Workshop::write(const std::string& name, std::string_view text) const {
  const std::filesystem::path path = (folder_ / name).lexically_normal();
  if (!path.native().starts_with((folder_ / "").native()))
    throw InvalidArgument(fmt::format("{} leads out of the folder that is compiled in", quote(name)));
  std::error_code reported_below;
  std::filesystem::create_directories(path.parent_path(), reported_below);
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) throw_errno(fmt::format("cannot write {}", quote(path.string())));
  return path;
}

std::string Workshop::read(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

Workshop::Outcome Workshop::run(std::vector<std::string> words) const {
  const std::string log = folder_ / "log";
  std::vector<std::string> environment = environment_in(folder_);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawn(&child, words.front().c_str(), &actions, nullptr, pointers_to(words).data(),
                                  pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) throw_errno(fmt::format("cannot run {}", quote(words.front())));
  // A program that reaps all children itself leaves no status here. What the child has written then decides.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return {status == 0, read(log)};
}

}  // namespace peerloom::backend::sycl
