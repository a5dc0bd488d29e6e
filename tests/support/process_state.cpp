#include "support/process_state.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace peerloom::test {
namespace {

std::vector<int> descriptors() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  return numbers;
}

std::size_t status_field(const std::string& name) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name)) return std::stoull(line.substr(name.size()));
  }
  throw std::runtime_error("/proc/self/status has no " + name);
}

std::vector<std::string> files_of(const std::vector<int>& numbers) {
  std::vector<std::string> files;
  for (const int descriptor : numbers) {
    std::error_code closed;
    const auto file = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed);
    if (!closed) files.push_back(file);
  }
  return files;
}

}  // namespace

std::vector<std::string> open_files() { return files_of(descriptors()); }

std::vector<std::string> inheritable_files() {
  std::vector<int> numbers = descriptors();
  std::erase_if(numbers, [](int descriptor) { return ::fcntl(descriptor, F_GETFD) != 0; });
  return files_of(numbers);
}

std::vector<std::string> shared_mappings() {
  std::vector<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string permissions;
    std::string file;
    fields >> skipped >> permissions >> skipped >> skipped >> skipped >> file;
    if (permissions.ends_with('s')) files.push_back(file);
  }
  return files;
}

std::vector<std::string> socket_files() {
  std::vector<std::string> files;
  for (const int descriptor : descriptors()) {
    sockaddr_un address{};
    socklen_t length = sizeof(address) - 1;
    const bool is_socket = ::getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0;
    if (is_socket && address.sun_family == AF_UNIX && address.sun_path[0] != '\0') {
      files.emplace_back(address.sun_path);
    }
  }
  return files;
}

std::size_t connected_sockets() {
  return std::ranges::count_if(descriptors(), [](int descriptor) {
    sockaddr_storage address{};
    socklen_t length = sizeof(address);
    return ::getpeername(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0;
  });
}

std::size_t thread_count() { return status_field("Threads:"); }

std::size_t resident_bytes() { return status_field("VmRSS:") * 1024; }

std::size_t address_space_bytes() { return status_field("VmSize:") * 1024; }

std::size_t host_memory_bytes() {
  struct sysinfo info {};
  ::sysinfo(&info);
  return (info.totalram + info.totalswap) * info.mem_unit;
}

}  // namespace peerloom::test
