#include "base/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "base/collective.hpp"
#include "base/names.hpp"
#include "base/number.hpp"
#include "base/text.hpp"

namespace peerloom {
namespace {

constexpr Variable backend_variable{"PEERLOOM_BACKEND", "cpu", "where ranks compute"};
constexpr Variable heap_variable{"PEERLOOM_HEAP", "native", "where symmetric memory comes from"};
constexpr Variable timeout_variable{"PEERLOOM_TIMEOUT", "600", "seconds that a wait for a peer may last"};
constexpr Variable log_variable{"PEERLOOM_LOG", "warning", "what is written to standard error"};
constexpr Variable cache_variable{"PEERLOOM_CACHE_DIR", "~/.cache/peerloom",
                                  "where compiled kernels are kept"};
constexpr Variable cache_size_variable{"PEERLOOM_CACHE_BYTES", "256M", "the most that they take there"};
constexpr Variable secret_variable{"PEERLOOM_SECRET", "", "what ranks on several hosts prove to each other",
                                   true};
constexpr Variable store_variable{"PEERLOOM_STORE", "", "ADDRESS:PORT at which ranks on several hosts meet"};
constexpr Variable pose_variable{"PEERLOOM_POSE_HOSTS", "",
                                 "ranks per host, for one machine to pose as several"};
constexpr Variable tuning_variable{"PEERLOOM_TUNING", "", "a file that `peerloom tune` has written"};
constexpr Variable order_variable{"PEERLOOM_REDUCTION_ORDER", "fixed",
                                  "whether tuning may change a reduction's last bits"};
constexpr Variable trace_variable{"PEERLOOM_TRACE", "", "a file to which calls are added, for Perfetto"};

std::mutex environment_mutex;

std::string value_of(const Variable& variable) {
  return read_variable(variable.name).value_or(std::string(variable.fallback));
}

template <class Enum>
Enum choice(std::optional<Enum> given, const Variable& variable) {
  if (!given) return parse<Enum>(variable.name, value_of(variable));
  if (!is_named(*given)) {
    throw InvalidArgument(
        fmt::format("the option for {} has no value {}", variable.name, static_cast<int>(*given)));
  }
  return *given;
}

double seconds_from_environment() {
  const std::string text = value_of(timeout_variable);
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  const std::string_view unit = trim(end);
  if (error != std::errc() || !(unit.empty() || unit == "s") || !(seconds > 0)) {
    throw InvalidArgument(fmt::format("{}: {} is not a positive number of seconds, such as 30 or 0.5",
                                      timeout_variable.name, quote(text)));
  }
  return seconds;
}

std::string cache_dir(const Options& options) {
  if (options.cache_dir && (options.cache_dir->empty() || options.cache_dir->find('\0') != std::string::npos))
    throw InvalidArgument(fmt::format("cache_dir must be a path, not {}", quote(*options.cache_dir)));
  if (const auto given = options.cache_dir ? options.cache_dir : read_variable(cache_variable.name))
    return *given;
  // XDG has a relative path ignored.
  if (const auto xdg = read_variable("XDG_CACHE_HOME"); xdg && xdg->starts_with('/'))
    return *xdg + "/peerloom";
  const auto home = read_variable("HOME");
  return home && home->starts_with('/') ? *home + "/.cache/peerloom" : "";
}

std::size_t cache_bytes(const Options& options) {
  return options.cache_bytes ? *options.cache_bytes
                             : parse_size(cache_size_variable.name, value_of(cache_size_variable));
}

std::vector<int> pose_hosts(const Options& options) {
  const auto fits = [](int ranks) { return ranks >= 1 && ranks <= max_ranks; };
  if (!options.pose_hosts.empty()) {
    if (std::ranges::all_of(options.pose_hosts, fits)) return options.pose_hosts;
    throw InvalidArgument(fmt::format("pose_hosts must give each host 1 to {} ranks", max_ranks));
  }
  const std::string text = value_of(pose_variable);
  std::vector<int> counts;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t comma = std::min(text.find(',', start), text.size());
    counts.push_back(whole_number<int>(std::string_view(text).substr(start, comma - start)).value_or(0));
    if (!fits(counts.back())) {
      throw InvalidArgument(fmt::format("{}: {} is not a list of 1 to {} ranks per host, such as 2,2 or 3,1",
                                        pose_variable.name, quote(text), max_ranks));
    }
    start = comma + 1;
  }
  return counts;
}

std::optional<std::string> text(const std::optional<std::string>& given, const Variable& variable) {
  return given && !given->empty() ? given : read_variable(variable.name);
}

}  // namespace

std::chrono::nanoseconds checked_timeout(std::chrono::duration<double> timeout) {
  const double seconds = timeout.count();
  if (!(seconds > 0)) throw InvalidArgument(fmt::format("the timeout must be positive, not {} s", seconds));
  constexpr double decades = 1e9;  // Keeps deadlines clear of overflow.
  return std::chrono::ceil<std::chrono::nanoseconds>(
      std::chrono::duration<double>(std::min(seconds, decades)));
}

Settings resolve(const Options& options) {
  if (options.staging_bytes && *options.staging_bytes < std::size_t{1} << 20) {
    throw InvalidArgument(
        fmt::format("staging_bytes must be at least 1 MiB, not {}", *options.staging_bytes));
  }
  if (options.max_blocks && *options.max_blocks < 1) {
    throw InvalidArgument(fmt::format("max_blocks must be at least 1, not {}", *options.max_blocks));
  }
  if (options.device && *options.device < 0) {
    throw InvalidArgument(fmt::format("device must be 0 or more, not {}", *options.device));
  }
  return {.backend = choice(options.backend, backend_variable),
          .heap = choice(options.heap, heap_variable),
          .timeout = checked_timeout(
              options.timeout ? *options.timeout : std::chrono::duration<double>(seconds_from_environment())),
          .log = choice(options.log, log_variable),
          .device = options.device,
          .staging_bytes = options.staging_bytes,
          .max_blocks = options.max_blocks,
          .on_failure = options.on_failure,
          .cache_dir = cache_dir(options),
          .cache_bytes = cache_bytes(options),
          .pose_hosts = pose_hosts(options),
          .secret = text(options.secret, secret_variable),
          .store = text(options.store, store_variable),
          .tuning = options.tuning ? *options.tuning : value_of(tuning_variable),
          .reduction_order = choice(options.reduction_order, order_variable),
          .trace = options.trace ? *options.trace : value_of(trace_variable)};
}

std::span<const Variable> variables() {
  static constexpr std::array all{backend_variable, heap_variable,       timeout_variable, log_variable,
                                  cache_variable,   cache_size_variable, secret_variable,  store_variable,
                                  pose_variable,    tuning_variable,     order_variable,   trace_variable};
  return all;
}

std::optional<std::string> read_variable(const char* name) {
  const std::scoped_lock lock(environment_mutex);
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): under the lock
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return std::string(trim(value));
}

void default_variable(const char* name, const char* value) {
  const std::scoped_lock lock(environment_mutex);
  ::setenv(name, value, 0);  // NOLINT(concurrency-mt-unsafe): under the lock
}

void log(LogLevel wanted, LogLevel level, int rank, std::string_view message) {
  if (level > wanted) return;
  const std::string who = rank < 0 ? "" : fmt::format("rank {}: ", rank);
  std::fputs(fmt::format("peerloom: {}{}\n", who, message).c_str(), stderr);
}

}  // namespace peerloom
