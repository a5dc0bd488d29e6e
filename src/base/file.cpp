#include "base/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom {
namespace {

[[noreturn]] void refuse(std::string_view verb, const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  throw InvalidArgument(fmt::format("cannot {} {}: {}", verb, path, cause));
}

void check_size(const std::string& path, std::size_t bytes) {
  if (bytes <= most_file_bytes) return;
  throw InvalidArgument(
      fmt::format("{}: the file is larger than the limit of {}", path, format_bytes(most_file_bytes)));
}

}  // namespace

bool write_all(const Descriptor& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(file.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::string read_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) refuse("read", path);
  check_size(path, static_cast<std::size_t>(status.st_size));
  std::string text;
  text.reserve(static_cast<std::size_t>(status.st_size));
  for (std::array<char, 65536> block{};;) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return text;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse("read", path);
    // A pipe has no size to ask for.
    check_size(path, text.size() + static_cast<std::size_t>(count));
    text.append(block.data(), static_cast<std::size_t>(count));
  }
}

void write_file(const std::string& path, std::string_view text) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (const fs::file_status status = fs::status(path, error);
      fs::exists(status) && !fs::is_regular_file(status)) {
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file) refuse("write", path);
    if (!write_all(file, text)) throw_errno("cannot write " + path);
    return;
  }
  // Through a symbolic link, replace its target and keep the link.
  fs::path target = fs::weakly_canonical(path, error);
  if (error) target = path;
  const fs::path partial = target.parent_path() / fmt::format(".peerloom-{:08x}", std::random_device()());
  const Descriptor file(::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) refuse("write", path);
  if (struct stat old{}; ::stat(target.c_str(), &old) == 0) ::fchmod(file.get(), old.st_mode & 0777);
  if (write_all(file, text) && ::fsync(file.get()) == 0 &&
      std::rename(partial.c_str(), target.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  ::unlink(partial.c_str());
  errno = cause;
  throw_errno("cannot write " + path);
}

}  // namespace peerloom
