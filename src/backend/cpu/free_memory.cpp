#include "backend/cpu/free_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>

namespace peerloom::backend::cpu {
namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// The number after the word `key` in a file, or with no key its first number.
std::optional<std::size_t> read_number(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  std::size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// The names that one version of control groups gives things.
struct Controller {
  std::string_view marker;
  const char* mount;
  const char* limit;
  const char* usage;
  const char* reclaimable;
};
constexpr Controller version_2{"::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file"};
constexpr Controller version_1{":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                               "/memory.usage_in_bytes", "total_inactive_file"};

/// The least room in the group at `path` and those above it.
std::size_t room_in(const std::string& root, const Controller& controller, std::string path) {
  std::size_t room = unlimited;
  while (true) {
    std::string folder = root;
    folder.append(controller.mount).append(path);
    if (const auto limit = read_number(folder + controller.limit)) {
      const std::size_t usage = read_number(folder + controller.usage).value_or(0);
      const std::size_t cache = read_number(folder + "/memory.stat", controller.reclaimable).value_or(0);
      room = std::min(room, *limit - std::min(*limit, usage - std::min(usage, cache)));
    }
    const std::size_t slash = path.rfind('/');
    if (slash == std::string::npos) return room;
    path.resize(slash);
  }
}

}  // namespace

std::size_t free_memory(const std::string& root) {
  const auto kibibytes = read_number(root + "/proc/meminfo", "MemAvailable:");
  std::size_t room = kibibytes ? *kibibytes * 1024 : unlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const Controller& controller : {version_2, version_1}) {
      const std::size_t at = line.find(controller.marker);
      if (at == std::string::npos) continue;
      room = std::min(room, room_in(root, controller, line.substr(at + controller.marker.size())));
    }
  }
  return room;
}

}  // namespace peerloom::backend::cpu
