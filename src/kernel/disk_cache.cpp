#include "kernel/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kernel/format.hpp"

namespace peerloom::kernel {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::system_clock::time_point;

constexpr Format entry_format{"an entry of the cache", "PLMCACHE", 1};
constexpr std::size_t key_digits = 32;
constexpr std::string_view entry_suffix = ".kernel";
constexpr std::string_view lock_suffix = ".lock";
constexpr std::string_view partial_suffix = ".partial-";

struct Entry {
  DiskCache::Label label;
  std::string contents;
};

Descriptor open_entry(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

/// An entry is code that will be run, so one that another user could have written does not count.
std::optional<Entry> read_entry(const Descriptor& file, std::string_view key) {
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const bool trusted = (status.st_uid == ::geteuid() || status.st_uid == 0) && (status.st_mode & 022) == 0;
  if (!trusted || static_cast<std::size_t>(status.st_size) > most_file_bytes) return std::nullopt;
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  if (::read(file.get(), bytes.data(), bytes.size()) != status.st_size) return std::nullopt;
  try {
    Reader reader(bytes, entry_format);
    if (reader.text() != key) return std::nullopt;
    return Entry{{std::string(reader.text()), std::string(reader.text())}, std::string(reader.text())};
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

/// Finer than the file system's own clock, which would leave quick uses in no order.
void mark_used(const Descriptor& file) {
  std::array<timespec, 2> times{};
  ::clock_gettime(CLOCK_REALTIME, times.data());
  times[1] = times[0];
  ::futimens(file.get(), times.data());
}

/// With no `fsync`: the checksum finds what a crash leaves.
void write_entry(const std::string& path, std::string partial, std::string_view bytes) {
  const Descriptor file(::mkostemp(partial.data(), O_CLOEXEC));
  if (!file) throw_errno("cannot make a file");
  if (write_all(file, bytes)) {
    mark_used(file);
    if (::rename(partial.c_str(), path.c_str()) == 0) return;
  }
  const int cause = errno;
  ::unlink(partial.c_str());
  errno = cause;
  throw_errno("cannot write a file");
}

/// A failure shows when a file is made there.
void make_private_folders(const std::string& path) {
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    ::mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

struct File {
  std::string path;
  std::string key;
  /// Otherwise a lock, or an entry that is being written.
  bool is_entry;
  std::uint64_t bytes;
  Time used;
};

/// The cache's own files, the most recently used first.
std::vector<File> files_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  if (!listing && errno == ENOENT) return {};
  if (!listing) throw_errno(fmt::format("cannot read the cache's folder {}", folder));
  std::vector<File> files;
  while (const dirent* item = ::readdir(listing.get())) {
    const std::string_view name = item->d_name;
    if (name.find_first_not_of("0123456789abcdef") != key_digits) continue;
    const std::string_view suffix = name.substr(key_digits);
    if (suffix != entry_suffix && suffix != lock_suffix && !suffix.starts_with(partial_suffix)) continue;
    struct stat status {};
    if (::fstatat(::dirfd(listing.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    const auto since =
        std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
    files.push_back({fmt::format("{}/{}", folder, name), std::string(name.substr(0, key_digits)),
                     suffix == entry_suffix, static_cast<std::uint64_t>(status.st_size), Time(since)});
  }
  std::ranges::sort(files, std::greater(), &File::used);
  return files;
}

}  // namespace

// A lock of `fcntl`'s ends with its process. One of `flock`'s would live on in a forked child.
DiskCache::Turn::Turn(std::string path, std::chrono::nanoseconds patience) : path_(std::move(path)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  struct flock whole {};
  whole.l_type = F_WRLCK;
  do {
    Descriptor file(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    struct stat status {};
    if (!file) return;
    if (::fcntl(file.get(), F_SETLK, &whole) != 0) {
      if (errno != EAGAIN && errno != EACCES) return;
      std::this_thread::sleep_for(2ms);
    } else if (::fstat(file.get(), &status) != 0 ||
               status.st_nlink != 0) {  // Else its last holder removed it.
      file_ = std::move(file);
    }
  } while (!file_ && std::chrono::steady_clock::now() < deadline);
}

DiskCache::Turn::~Turn() {
  if (file_) ::unlink(path_.c_str());
}

DiskCache::DiskCache(const Settings& settings)
    : folder_(settings.cache_dir),
      most_bytes_(settings.cache_bytes),
      // Leaves time to compile after all, before the peers give up on this rank.
      patience_(std::min<std::chrono::nanoseconds>(settings.timeout / 2, 120s)),
      log_(settings.log) {}

std::string DiskCache::path_of(const Digest& key, std::string_view suffix) const {
  return fmt::format("{}/{}{}", folder_, key.hex(), suffix);
}

std::optional<std::string> DiskCache::find(const Digest& key) const {
  if (!enabled()) return std::nullopt;
  const Descriptor file = open_entry(path_of(key, entry_suffix));
  std::optional<Entry> entry = read_entry(file, key.hex());
  if (!entry) return std::nullopt;
  mark_used(file);
  return std::move(entry->contents);
}

std::optional<backend::Binary> DiskCache::find_binary(const Digest& key) const {
  const std::optional<std::string> contents = find(key);
  if (!contents) return std::nullopt;
  try {
    return Reader(*contents).binary();
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

DiskCache::Turn DiskCache::take_turn(const Digest& key) const {
  if (!enabled()) return {"", {}};
  make_private_folders(folder_);
  return {path_of(key, lock_suffix), patience_};
}

void DiskCache::store(const Digest& key, const Label& label, std::string_view contents) const {
  if (!enabled()) return;
  try {
    const std::string bytes =
        Writer().text(key.hex()).text(label.name).text(label.target).text(contents).seal(entry_format);
    if (bytes.size() > most_bytes_) return;
    make_private_folders(folder_);
    write_entry(path_of(key, entry_suffix), path_of(key, partial_suffix) + "XXXXXX", bytes);
    trim();
  } catch (const Error& error) {
    static std::atomic_flag warned;
    if (log_ < LogLevel::warning || warned.test_and_set()) return;
    std::fputs(fmt::format("peerloom: kernels are not cached in {}: {}\n", folder_, error.what()).c_str(),
               stderr);
  }
}

void DiskCache::trim() const {
  const Time abandoned = std::chrono::system_clock::now() - 1h;
  std::uint64_t total = 0;
  for (const File& file : files_in(folder_)) {
    if (file.is_entry) total += file.bytes;
    if (file.is_entry ? total > most_bytes_ : file.used < abandoned) ::unlink(file.path.c_str());
  }
}

std::vector<DiskCache::Listed> DiskCache::list() const {
  std::vector<Listed> listed;
  for (const File& file : files_in(folder_)) {
    if (!file.is_entry) continue;
    const std::optional<Entry> entry = read_entry(open_entry(file.path), file.key);
    listed.push_back({file.key, entry ? std::optional(entry->label) : std::nullopt, file.bytes, file.used});
  }
  return listed;
}

std::size_t DiskCache::clear() const {
  std::size_t entries = 0;
  for (const File& file : files_in(folder_)) {
    if (::unlink(file.path.c_str()) != 0 && errno != ENOENT) throw_errno("cannot remove " + file.path);
    entries += file.is_entry ? 1 : 0;
  }
  return entries;
}

}  // namespace peerloom::kernel
