// Whatever the bytes: a saved bundle is read or refused with an `InvalidArgument`, and comes back byte for
// byte. A file in the cache is an entry or a miss.

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "fuzzer.hpp"
#include "group/hosts/connection.hpp"
#include "kernel/bundle.hpp"
#include "kernel/format.hpp"

namespace {

using namespace peerloom;
using namespace peerloom::kernel;
using group::bytes_in;

/// With the right length and checksum, which no fuzzer would find.
std::string sealed(std::string_view mark, std::string_view fields) {
  std::string file(mark);
  file.append(bytes_in(std::uint32_t{1})).append(bytes_in(std::uint64_t{fields.size()})).append(fields);
  return file.append(bytes_in(Digest::of(file)));
}

void try_bundle(std::string_view file) {
  try {
    if (Bundle::from_bytes(file).to_bytes() != file) std::abort();
  } catch (const InvalidArgument&) {
    return;
  }
}

class Folder {
 public:
  Folder() {
    if (::mkdtemp(path_.data()) == nullptr) std::abort();
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "peerloom-fuzz-XXXXXX";
};

void try_entry(const Digest& key, std::string_view file) {
  static const Folder folder;
  const std::string path = folder.path() + "/" + key.hex() + ".kernel";
  std::ofstream(path, std::ios::binary) << file;
  std::filesystem::permissions(path,
                               std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  const DiskCache cache({.cache_dir = folder.path(), .cache_bytes = most_file_bytes});
  if (cache.find(key).has_value() != cache.list().at(0).label.has_value()) std::abort();
  cache.find_binary(key);
}

}  // namespace

void try_input(std::string_view input) {
  constexpr std::size_t head = 20;
  try_bundle(input);
  // So that a whole file is a good start for its fields too.
  const bool whole = input.starts_with("PLM") && input.size() >= head + sizeof(Digest);
  const std::string_view fields = whole ? input.substr(head, input.size() - head - sizeof(Digest)) : input;
  try_bundle(sealed("PLMBUNDL", fields));

  const Digest key = Digest::of("key");
  try_entry(key, input);
  try_entry(key, sealed("PLMCACHE", Writer().text(key.hex()).fields() + std::string(fields)));
  try_entry(key,
            sealed("PLMCACHE", Writer().text(key.hex()).text("name").text("target").text(fields).fields()));
}
