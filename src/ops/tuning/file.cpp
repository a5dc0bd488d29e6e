#include "ops/tuning/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/descriptor.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::ops {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// A lock on a file beside the tuning file, which is itself replaced with each write.
class Lock {
 public:
  explicit Lock(const std::string& path) {
    std::error_code error;
    const fs::path target = fs::weakly_canonical(path, error);
    path_ = (error ? path : target.string()) + ".lock";
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!take(path)) {
      if (std::chrono::steady_clock::now() > deadline)
        throw Error(fmt::format("cannot write {}: another process has held {} for a minute", path, path_));
      std::this_thread::sleep_for(2ms);
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { ::unlink(path_.c_str()); }

 private:
  bool take(const std::string& path) {
    file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file_)
      throw InvalidArgument(fmt::format("cannot write {}: {}", path, std::generic_category().message(errno)));
    // Any other error is of a file system with no locks, on which a lone tuner should still work.
    if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK && errno != EINTR;
    struct stat status {};
    return ::fstat(file_.get(), &status) != 0 || status.st_nlink != 0;  // Else its last holder removed it.
  }

  std::string path_;
  Descriptor file_;
};

void check_size(const std::string& path, std::size_t bytes) {
  if (bytes <= TuningFile::most_bytes) return;
  throw InvalidArgument(fmt::format("{}: a tuning file may take up to {}, not {}", path,
                                    format_bytes(TuningFile::most_bytes), format_bytes(bytes)));
}

}  // namespace

std::string Hardware::describe() const {
  std::string ranks;
  for (const int count : ranks_per_host) ranks += fmt::format("{}{}", ranks.empty() ? "" : " + ", count);
  return fmt::format("{} ranks on {} {}{}", ranks, name_of(backend), quote(device),
                     ranks_per_gpu != 0 ? fmt::format(", {} to a GPU", ranks_per_gpu) : "");
}

std::string TuningFile::read(const std::string& path) {
  std::string text = read_file(path);
  check_size(path, text.size());
  return text;
}

TuningFile TuningFile::open(const std::string& path) {
  return path.empty() ? TuningFile() : parse(read(path), path);
}

void TuningFile::merge_into(const std::string& path, std::span<const TuningEntry> entries,
                            std::span<const TunedTile> tiles) {
  std::error_code error;
  std::optional<Lock> lock;
  if (!fs::exists(path, error) || fs::is_regular_file(path, error)) lock.emplace(path);
  // An empty file, such as mktemp makes, holds nothing that could be lost.
  const std::string before = fs::is_regular_file(path, error) ? read(path) : "";
  TuningFile file = before.empty() ? TuningFile() : parse(before, path);
  for (const TuningEntry& entry : entries) file.add(entry);
  for (const TunedTile& tile : tiles) file.add(tile);
  if (std::max(file.entries_.size(), file.tiles_.size()) > most_entries)
    throw InvalidArgument(fmt::format("{}: a tuning file may have up to {} entries", path, most_entries));
  const std::string text = file.json();
  check_size(path, text.size());
  write_file(path, text);
}

void TuningFile::add(const TunedTile& tile) {
  const auto [first, last] = std::ranges::equal_range(tiles_, tile.key, {}, &TunedTile::key);
  tiles_.insert(tiles_.erase(first, last), tile);
}

void TuningFile::add(TuningEntry entry) {
  const auto [first, last] = std::ranges::equal_range(entries_, entry.key, {}, &TuningEntry::key);
  std::vector<TuningEntry> row;
  const auto append = [&](TuningEntry part, std::size_t min_bytes, std::size_t max_bytes) {
    if (!row.empty() && row.back().max_bytes + 1 == min_bytes && row.back().recipe == part.recipe) {
      row.back().max_bytes = max_bytes;
      return;
    }
    part.min_bytes = min_bytes;
    part.max_bytes = max_bytes;
    row.push_back(std::move(part));
  };
  const auto [least, most] = std::pair(entry.min_bytes, entry.max_bytes);
  for (const TuningEntry& old : std::span(first, last)) {
    if (old.min_bytes < least) append(old, old.min_bytes, std::min(old.max_bytes, least - 1));
  }
  append(std::move(entry), least, most);
  for (const TuningEntry& old : std::span(first, last)) {
    if (old.max_bytes > most) append(old, std::max(old.min_bytes, most + 1), old.max_bytes);
  }
  entries_.insert(entries_.erase(first, last), row.begin(), row.end());
}

}  // namespace peerloom::ops
