#include "support/folder_store.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <thread>

namespace peerloom::test {

std::string FolderStore::path_of(const std::string& key) const {
  if (!key.starts_with("peerloom/")) throw std::logic_error("a key outside Peerloom's prefix: " + key);
  return folder_ + "/" + std::to_string(std::hash<std::string>()(key));
}

void FolderStore::set(const std::string& key, const std::string& value) {
  const std::string path = path_of(key);
  std::ofstream(path + ".new", std::ios::binary) << value;
  // A link appears whole or not at all, and fails if the key exists.
  std::filesystem::create_hard_link(path + ".new", path);
}

std::string FolderStore::get(const std::string& key) {
  std::ifstream file(path_of(key), std::ios::binary);
  if (!file) throw std::logic_error("a key was read before it was set: " + key);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool FolderStore::wait(const std::string& key, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!std::filesystem::exists(path_of(key))) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace peerloom::test
