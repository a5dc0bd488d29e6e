#include <fmt/chrono.h>
#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "base/names.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "kernel/disk_cache.hpp"

namespace peerloom::cli {
namespace {

std::string count_entries(std::size_t count) {
  return fmt::format("{} {}", count, count == 1 ? "entry" : "entries");
}

void list(const kernel::DiskCache& cache, std::size_t most_bytes) {
  const auto entries = cache.list();
  std::size_t total = 0;
  for (const auto& entry : entries) total += entry.bytes;
  fmt::print("{}: {}, {} of at most {}\n", cache.folder(), count_entries(entries.size()), format_bytes(total),
             format_bytes(most_bytes));
  if (!entries.empty()) fmt::print("{:<12}  {:<19}  {:>9}  source, target\n", "key", "last used", "size");
  for (const auto& [key, label, bytes, used] : entries) {
    fmt::print("{:.12}  {:%Y-%m-%d %H:%M:%S}  {:>9}  {}\n", key,
               fmt::localtime(std::chrono::system_clock::to_time_t(used)), format_bytes(bytes),
               label ? fmt::format("{}, {}", label->name, label->target) : "(damaged)");
  }
}

}  // namespace

void add_cache(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("cache", "List or clear the compiled kernels that are kept on disk");
  const CLI::Option* action = command->add_option("ACTION", "list or clear")->required();
  command->callback([action, &exit_code] {
    constexpr std::array<std::string_view, 2> actions{"list", "clear"};
    const bool lists = choose("cache", action->as<std::string>(), actions) == 0;
    const Settings settings = resolve({});
    if (settings.cache_dir.empty())
      throw InvalidArgument("there is no cache: set PEERLOOM_CACHE_DIR, XDG_CACHE_HOME or HOME");
    const kernel::DiskCache cache(settings);
    if (lists) {
      list(cache, settings.cache_bytes);
    } else {
      fmt::print("{}: removed {}\n", cache.folder(), count_entries(cache.clear()));
    }
    exit_code = exit_success;
  });
}

}  // namespace peerloom::cli
