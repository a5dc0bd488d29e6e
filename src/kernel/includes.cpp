#include "kernel/includes.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kernel/directives.hpp"
#include "kernel/source.hpp"

namespace peerloom::kernel {
namespace {

constexpr std::size_t most_places = 200'000;

// Options of NVRTC's and of clang's. A longer one comes before its own prefix.
constexpr std::array opaque_options{
    "@",        "-Wp,",      "-Xclang",   "-Xpreprocessor", "-include-pch", "--use-pch",
    "-use-pch", "--sysroot", "-isysroot", "-iprefix",       "-ivfsoverlay", "--config"};
constexpr std::array folder_options{"--include-path",      "--include-directory-after",
                                    "--include-directory", "-isystem",
                                    "-cxx-isystem",        "-iquote",
                                    "-idirafter",          "-I"};
constexpr std::array file_options{"--pre-include", "--include", "-include", "--imacros", "-imacros"};

/// The value of the option at `index`, if it is one of `names`: attached, after '=' or ' ', or the next word.
/// NVRTC ignores blanks around an option.
std::optional<std::string> value_of(const std::vector<std::string>& options, std::size_t index,
                                    std::span<const char* const> names) {
  for (const std::string_view name : names) {
    const std::string_view option = trim(options[index]);
    if (!option.starts_with(name)) continue;
    const std::size_t start = option.find_first_not_of("= ", name.size());
    if (start != std::string::npos) return std::string(option.substr(start));
    return index + 1 < options.size() ? options[index + 1] : "";
  }
  return std::nullopt;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::optional<std::string> read(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

class Includes::Search {
 public:
  Search(const Source& source, Includes& result) : result_(result) {
    for (const Source::Header& header : device_headers()) given_.insert(header.name);
    for (const Source::Header& header : source.headers) given_.insert(header.name);
    for (const std::string& folder : source.include_dirs) folders_.push_back(folder + "/");
    read_options(source.options);
    queue(source.name, false, source.text);
    for (const Source::Header& header : source.headers) queue(header.name, false, header.text);
  }

  void run() {
    for (; !due_.empty() && result_.complete_; due_.pop_front()) {
      const auto& [folder, on_disk, inclusion] = due_.front();
      result_.uses_device_headers_ |= inclusion.name.find("peerloom/device/") != std::string::npos;
      if (inclusion.name.empty() || result_.places_.size() > most_places) {
        result_.complete_ = false;
      } else if (inclusion.name.starts_with('/')) {
        visit(inclusion.name);
      } else if (given_.contains(inclusion.name) && !inclusion.next) {
        // For clang, a file's neighbour comes before a given header.
        if (inclusion.quoted && on_disk) visit(folder + inclusion.name);
      } else {
        if (inclusion.quoted) visit(folder + inclusion.name);
        for (const std::string& other : folders_) visit(other + inclusion.name);
      }
    }
  }

 private:
  /// An inclusion, and where the text that has it is.
  struct Due {
    std::string folder;
    bool on_disk;
    Inclusion inclusion;
  };

  void read_options(const std::vector<std::string>& options) {
    for (std::size_t index = 0; index < options.size(); ++index) {
      if (value_of(options, index, opaque_options)) {
        result_.complete_ = false;
      } else if (const auto folder = value_of(options, index, folder_options)) {
        folders_.push_back(*folder + "/");
      } else if (const auto file = value_of(options, index, file_options)) {
        due_.push_back({"", true, {*file, true}});
      }
    }
  }

  void queue(const std::string& path, bool on_disk, std::string_view text) {
    for (Inclusion& inclusion : inclusions_in(text))
      due_.push_back({folder_of(path), on_disk, std::move(inclusion)});
  }

  void visit(const std::string& path) {
    if (!paths_.insert(path).second) return;
    Place& place = result_.places_.emplace_back(Place{path, stamp_of(path)});
    if (place.stamp == Stamp{}) return;
    const std::optional<std::string> text = read(path);
    if (!text) {
      result_.complete_ = false;
      return;
    }
    const Digest contents = Digest::of(*text);
    result_.digest_.add(path).add(contents);
    // Some file systems keep times to two seconds.
    const auto age =
        std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(place.stamp.back());
    if (age < std::chrono::seconds(3)) place.contents = contents;
    if (is_first_sight(path, place.stamp)) queue(path, true, *text);
  }

  /// By way of "../" a file has endless paths. Its neighbours depend only on the folder that it is found in.
  bool is_first_sight(const std::string& path, const Stamp& stamp) {
    struct stat folder {};
    ::stat((folder_of(path) + ".").c_str(), &folder);
    return files_.emplace(stamp, folder.st_ino).second;
  }

  Includes& result_;
  std::set<std::string_view> given_;
  std::vector<std::string> folders_;
  std::deque<Due> due_;
  std::set<std::string> paths_;
  std::set<std::pair<Stamp, ino_t>> files_;
};

Includes::Includes(const Source& source) { Search(source, *this).run(); }

Includes::Stamp Includes::stamp_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const auto nanoseconds = [](const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return {static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino), status.st_size,
          nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

bool Includes::unchanged() const {
  return std::ranges::all_of(places_, [](const Place& place) {
    return stamp_of(place.path) == place.stamp &&
           (!place.contents || Digest::of(read(place.path).value_or("")) == *place.contents);
  });
}

}  // namespace peerloom::kernel
