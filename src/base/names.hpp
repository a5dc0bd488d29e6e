#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/collective.hpp"
#include "peerloom/options.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

/// The names of an enumeration's values, in order.
template <class Enum>
struct Names;

template <>
struct Names<Backend> {
  static constexpr auto all = std::to_array<std::string_view>({"cpu", "cuda", "sycl"});
};
template <>
struct Names<DataType> {
  static constexpr auto all =
      std::to_array<std::string_view>({"float64", "float32", "float16", "bfloat16", "int8", "uint8", "int32",
                                       "uint32", "int64", "uint64", "float8_e4m3", "float8_e5m2"});
};
template <>
struct Names<Reduce> {
  static constexpr auto all = std::to_array<std::string_view>({"sum", "product", "min", "max", "average"});
};
template <>
struct Names<Collective> {
  static constexpr auto all =
      std::to_array<std::string_view>({"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                       "broadcast", "reduce", "gather", "scatter"});
};
template <>
struct Names<Compare> {
  static constexpr auto all = std::to_array<std::string_view>({"==", "!=", ">", ">=", "<", "<="});
};
template <>
struct Names<Signal> {
  static constexpr auto all = std::to_array<std::string_view>({"set", "add"});
};
template <>
struct Names<Heap> {
  static constexpr auto all = std::to_array<std::string_view>({"native", "openshmem", "nvshmem", "ishmem"});
};
template <>
struct Names<ReductionOrder> {
  static constexpr auto all = std::to_array<std::string_view>({"fixed", "any"});
};
template <>
struct Names<LogLevel> {
  static constexpr auto all = std::to_array<std::string_view>({"off", "warning", "info", "debug"});
};

template <class Enum>
constexpr bool is_named(Enum value) {
  return static_cast<std::size_t>(value) < Names<Enum>::all.size();
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return is_named(value) ? Names<Enum>::all[static_cast<std::size_t>(value)] : "invalid";
}

/// Every value of an enumeration, in order.
template <class Enum>
constexpr auto values_of() {
  std::array<Enum, Names<Enum>::all.size()> values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}

/// Whether two spellings are one name. Letter case, blanks, '-' and '_' make no difference.
bool same_name(std::string_view a, std::string_view b);

/// The position of `text` among `choices`. Otherwise throws an `InvalidArgument` that starts with `what`
/// and lists the choices.
std::size_t choose(std::string_view what, std::string_view text, std::span<const std::string_view> choices);

template <class Enum>
Enum parse(std::string_view what, std::string_view text) {
  return static_cast<Enum>(choose(what, text, Names<Enum>::all));
}

}  // namespace peerloom
