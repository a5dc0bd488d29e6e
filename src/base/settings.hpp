#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "peerloom/options.hpp"

namespace peerloom {

/// `Options`, checked, with the gaps filled from the environment and the defaults.
struct Settings {
  Backend backend = Backend::cpu;
  Heap heap = Heap::native;
  std::chrono::nanoseconds timeout = std::chrono::seconds(600);
  LogLevel log = LogLevel::warning;
  /// These depend on the group, which picks what is left empty.
  std::optional<int> device;
  std::optional<std::size_t> staging_bytes;
  std::optional<int> max_blocks;
  std::function<void(const Error&)> on_failure;
  /// Empty if the user has no home.
  std::string cache_dir{};
  std::size_t cache_bytes = 0;
  std::vector<int> pose_hosts{};
  std::optional<std::string> secret{};
  std::optional<std::string> store{};
  /// Empty for none.
  std::string tuning{};
  ReductionOrder reduction_order = ReductionOrder::fixed;
  /// Empty for none.
  std::string trace{};
};

/// Throws an `InvalidArgument` that names a bad option or variable.
Settings resolve(const Options& options);
/// Throws an `InvalidArgument` unless it is positive.
std::chrono::nanoseconds checked_timeout(std::chrono::duration<double> timeout);

struct Variable {
  const char* name;
  std::string_view fallback;
  std::string_view meaning;
  /// Its value must never be shown.
  bool secret = false;
};

/// The environment variables that `resolve` reads.
std::span<const Variable> variables();

/// A variable's value, or nothing if it is unset or blank.
std::optional<std::string> read_variable(const char* name);
/// Sets a variable unless it is set. Safe against `read_variable` on other threads.
void default_variable(const char* name, const char* value);

/// Writes one line to standard error, if `wanted` includes its level.
void log(LogLevel wanted, LogLevel level, int rank, std::string_view message);

}  // namespace peerloom
