#include "kernel/format.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "base/text.hpp"
#include "kernel/digest.hpp"

namespace peerloom::kernel {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t head_bytes = 20;
constexpr std::uint32_t most_kernels = 65536;
constexpr std::uint32_t most_parameters = 32768;
constexpr std::uint32_t most_parameter_bytes = 1 << 20;

template <class T>
void append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class T>
T value_in(std::string_view bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

[[noreturn]] void refuse_form(std::string_view fault) {
  throw InvalidArgument(fmt::format("it is malformed: {}", fault));
}

}  // namespace

Writer& Writer::number(std::size_t value) {
  append(fields_, static_cast<std::uint32_t>(value));
  return *this;
}

Writer& Writer::text(std::string_view value) {
  number(value.size());
  fields_ += value;
  return *this;
}

Writer& Writer::binary(const backend::Binary& value) {
  text(value.code).text(value.log).number(value.kernels.size());
  for (const backend::Signature& kernel : value.kernels) {
    text(kernel.name).text(kernel.symbol).number(kernel.parameters.size());
    for (const backend::Parameter& parameter : kernel.parameters)
      number(parameter.bytes).number(static_cast<std::size_t>(parameter.kind));
  }
  return *this;
}

std::string Writer::seal(const Format& format) const {
  if (head_bytes + fields_.size() + sizeof(Digest) > most_file_bytes) {
    throw InvalidArgument(fmt::format("{} takes at most {}, and this one would take {}", format.what,
                                      format_bytes(most_file_bytes), format_bytes(fields_.size())));
  }
  std::string file(format.mark);
  append(file, format.version);
  append(file, std::uint64_t{fields_.size()});
  file += fields_;
  append(file, Digest::of(file));
  return file;
}

Reader::Reader(std::string_view file, const Format& format) : rest_(file) {
  if (file.empty() || !format.mark.starts_with(file.substr(0, format.mark.size())))
    throw InvalidArgument(fmt::format("it is not {}", format.what));
  if (file.size() < head_bytes + sizeof(Digest))
    throw InvalidArgument(fmt::format("it is cut short, after {} bytes", file.size()));
  take(format.mark.size());
  if (const std::uint32_t version = number(); version != format.version) {
    throw InvalidArgument(
        fmt::format("it has version {}, and this Peerloom reads version {}", version, format.version));
  }
  const auto length = value_in<std::uint64_t>(take(sizeof(std::uint64_t)));
  if (length > most_file_bytes) {
    throw InvalidArgument(
        fmt::format("it is damaged, or larger than the limit of {}", format_bytes(most_file_bytes)));
  }
  const std::size_t summed = head_bytes + length;
  if (file.size() != summed + sizeof(Digest)) {
    throw InvalidArgument(fmt::format("it is {}: it has {} bytes, and should have {}",
                                      file.size() < summed + sizeof(Digest) ? "cut short" : "damaged",
                                      file.size(), summed + sizeof(Digest)));
  }
  if (value_in<Digest>(file.substr(summed)) != Digest::of(file.substr(0, summed)))
    throw InvalidArgument("it is damaged: its checksum is wrong");
  rest_.remove_suffix(sizeof(Digest));
}

std::string_view Reader::take(std::size_t bytes) {
  if (bytes > rest_.size()) refuse_form("a field runs past the end");
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

std::uint32_t Reader::number() { return value_in<std::uint32_t>(take(sizeof(std::uint32_t))); }

std::uint32_t Reader::count(std::string_view things, std::uint32_t most) {
  const std::uint32_t value = number();
  if (value > most) refuse_form(fmt::format("it has {} {}, and the limit is {}", value, things, most));
  return value;
}

std::string_view Reader::text() { return take(number()); }

backend::Binary Reader::binary() {
  using Kind = backend::Parameter::Kind;
  backend::Binary value;
  value.code = text();
  value.log = text();
  value.kernels.resize(count("kernels", most_kernels));
  for (backend::Signature& kernel : value.kernels) {
    kernel.name = text();
    kernel.symbol = text();
    kernel.parameters.resize(count("parameters of one kernel", most_parameters));
    for (backend::Parameter& parameter : kernel.parameters) {
      parameter.bytes = count("bytes in one parameter", most_parameter_bytes);
      const std::uint32_t kind = number();
      if (kind > static_cast<std::uint32_t>(Kind::word)) refuse_form("a parameter is of no known kind");
      parameter.kind = static_cast<Kind>(kind);
    }
  }
  return value;
}

void Reader::expect_end() const {
  if (!rest_.empty()) refuse_form("bytes follow the last field");
}

}  // namespace peerloom::kernel
