#include "values.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/names.hpp"
#include "base/number.hpp"
#include "peerloom/error.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom::cli {
namespace {

template <class Enum>
using Alias = std::pair<std::string_view, Enum>;

constexpr auto type_aliases = std::to_array<Alias<DataType>>({{"double", DataType::float64},
                                                              {"fp64", DataType::float64},
                                                              {"f64", DataType::float64},
                                                              {"float", DataType::float32},
                                                              {"fp32", DataType::float32},
                                                              {"f32", DataType::float32},
                                                              {"half", DataType::float16},
                                                              {"fp16", DataType::float16},
                                                              {"f16", DataType::float16},
                                                              {"bf16", DataType::bfloat16},
                                                              {"bfloat", DataType::bfloat16},
                                                              {"fp8", DataType::float8_e4m3},
                                                              {"e4m3", DataType::float8_e4m3},
                                                              {"f8e4m3", DataType::float8_e4m3},
                                                              {"fp8_e4m3", DataType::float8_e4m3},
                                                              {"float8_e4m3fn", DataType::float8_e4m3},
                                                              {"e5m2", DataType::float8_e5m2},
                                                              {"f8e5m2", DataType::float8_e5m2},
                                                              {"fp8_e5m2", DataType::float8_e5m2},
                                                              {"int", DataType::int32},
                                                              {"i8", DataType::int8},
                                                              {"i32", DataType::int32},
                                                              {"i64", DataType::int64},
                                                              {"u8", DataType::uint8},
                                                              {"u32", DataType::uint32},
                                                              {"u64", DataType::uint64}});
constexpr auto op_aliases = std::to_array<Alias<Reduce>>(
    {{"prod", Reduce::product}, {"avg", Reduce::average}, {"mean", Reduce::average}});

template <class Enum, std::size_t Count>
Enum parse_with(const std::array<Alias<Enum>, Count>& aliases, std::string_view option,
                std::string_view text) {
  for (const auto& [name, value] : aliases) {
    if (same_name(text, name)) return value;
  }
  return parse<Enum>(option, text);
}

}  // namespace

int parse_number(std::string_view option, std::string_view noun, std::string_view text, int least, int most) {
  if (const std::optional<int> number = whole_number<int>(text);
      number && *number >= least && *number <= most)
    return *number;
  throw InvalidArgument(
      fmt::format("{} takes a {} from {} to {}, not {}", option, noun, least, most, quote(text)));
}

std::vector<std::int64_t> parse_numbers(std::string_view option, std::string_view text, int least,
                                        std::size_t most_numbers) {
  std::vector<std::int64_t> all;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find_first_of("x,", first), text.size());
    const std::optional<int> number = whole_number<int>(text.substr(first, end - first));
    if (!number || *number < least || all.size() == most_numbers) {
      throw InvalidArgument(
          most_numbers == 1
              ? fmt::format("{} takes a whole number from {} up, not {}", option, least, quote(text))
              : fmt::format("{} takes up to {} whole numbers from {} up, such as 2x3 or 2,3, not {}", option,
                            most_numbers, least, quote(text)));
    }
    all.push_back(*number);
    first = end + 1;
  }
  return all;
}

std::vector<std::int64_t> parse_extents(std::string_view option, std::string_view text, std::string_view form,
                                        int least) {
  std::vector<std::int64_t> all = parse_numbers(option, text, least, max_dimensions);
  if (std::ssize(all) != std::ranges::count(form, 'x') + 1)
    throw InvalidArgument(fmt::format("{} takes {}, not {}", option, form, quote(text)));
  return all;
}

DataType parse_type(std::string_view name) { return parse_with(type_aliases, "-d", name); }
Reduce parse_op(std::string_view option, std::string_view name) {
  return parse_with(op_aliases, option, name);
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  // A regular file is replaced, which is up to its folder.
  const fs::path decides = fs::exists(status) && !fs::is_regular_file(status)
                               ? fs::path(path)
                               : fs::absolute(path, error).parent_path();
  if (!fs::is_directory(status) && ::access(decides.c_str(), W_OK) == 0) return;
  throw InvalidArgument(
      fmt::format("cannot write {}: {}", path,
                  std::generic_category().message(fs::is_directory(status) ? EISDIR : errno)));
}

}  // namespace peerloom::cli
