#include "kernel/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "backend/compiler.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace peerloom {

Source Source::from_file(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return {.name = path,
          .text = read_file(path),
          .include_dirs = {slash == std::string::npos ? "." : path.substr(0, slash + 1)}};
}

namespace kernel {
namespace {

/// Compilers take these as C strings, and may write them in a directive.
void check_word(std::string_view what, const std::string& word) {
  if (word.empty()) throw InvalidArgument(fmt::format("{} is empty", what));
  if (std::ranges::any_of(word, [](unsigned char c) { return c < ' '; }))
    throw InvalidArgument(fmt::format("{}, {}, has a control character", what, quote(word)));
}

void check_text(const std::string& name, const std::string& text) {
  if (const std::size_t zero = text.find('\0'); zero != std::string::npos)
    throw InvalidArgument(fmt::format("{} is not text: its byte {} is zero", quote(name), zero));
}

void check_headers(const Source& source) {
  std::set<std::string_view> names;
  for (const Source::Header& header : device_headers()) names.insert(header.name);
  for (const Source::Header& header : source.headers) {
    check_word("a header's name", header.name);
    check_text(header.name, header.text);
    if (header.name.starts_with('/') || ("/" + header.name + "/").find("/../") != std::string::npos) {
      throw InvalidArgument(
          fmt::format("a header's name is a relative path without '..', not {}", quote(header.name)));
    }
    if (!names.insert(header.name).second)
      throw InvalidArgument(fmt::format("there are two headers named {}", quote(header.name)));
  }
}

/// Some editors write one. NVRTC takes it nowhere, and clang only at the very start of its file.
void remove_byte_order_mark(std::string& text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  if (text.starts_with(mark)) text.erase(0, mark.size());
}

}  // namespace

std::span<const Source::Header> device_headers() {
  // Never destroyed: a thread may be building while the process exits.
  static const auto& headers = *new std::vector<Source::Header>{
#include "embedded_headers.inc"
  };
  return headers;
}

Source library_source(Backend backend, std::string name, std::string text) {
  return {.name = std::move(name),
          .text = std::move(text),
          .options = backend::compiler(backend).exact_arithmetic()};
}

void check(const Source& source) {
  std::size_t bytes = source.text.size();
  for (const Source::Header& header : source.headers) bytes += header.text.size();
  if (bytes > most_source_bytes) {
    throw InvalidArgument(fmt::format("a source and its headers take at most {}, and {} takes {}",
                                      format_bytes(most_source_bytes), quote(source.name),
                                      format_bytes(bytes)));
  }
  check_word("the source's name", source.name);
  check_text(source.name, source.text);
  check_headers(source);
  for (const std::string& folder : source.include_dirs) check_word("an include folder", folder);
  for (const std::string& option : source.options) check_word("an option", option);
  for (const std::string& name : source.instantiations) check_word("an instantiation", name);
}

Source as_compiled(Source source) {
  remove_byte_order_mark(source.text);
  for (Source::Header& header : source.headers) remove_byte_order_mark(header.text);
  source.headers.insert(source.headers.end(), device_headers().begin(), device_headers().end());
  return source;
}

Digest digest_of(const Source& source) {
  // The counts say which list a part belongs to.
  Digest digest{source.headers.size() << 32 | source.include_dirs.size(), source.options.size()};
  digest.add(source.name).add(source.text);
  for (const Source::Header& header : source.headers) digest.add(header.name).add(header.text);
  for (const auto* list : {&source.include_dirs, &source.options, &source.instantiations}) {
    for (const std::string& word : *list) digest.add(word);
  }
  return digest;
}

}  // namespace kernel
}  // namespace peerloom
