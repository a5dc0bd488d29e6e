#include "command.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <filesystem>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

/// One that means the same file in another process.
std::string path_for_ranks(const std::string& file) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(file, error);
  if (!error && std::filesystem::is_regular_file(path, error)) return path;
  throw InvalidArgument(
      fmt::format("each rank's process reads the plan, but {} can be read only once; save it to a file, or "
                  "use --ranks-as threads",
                  quote(file)));
}

}  // namespace

Command::Command(CLI::App& parent, const std::string& name, const std::string& help)
    : app_(parent.add_subcommand(name, help)) {}

void Command::add(const char* names, const char* kind, std::optional<std::string>& value,
                  const char* help) const {
  CLI::Option* option = app_->add_option_function<std::string>(
      names, [&value](const std::string& text) { value = text; }, help);
  option->type_name(kind);
  if (option->nonpositional()) option->take_last();
}

void Command::add(const char* names, const char* kind, std::vector<std::string>& values,
                  const char* help) const {
  app_->add_option(names, values, help)->type_name(kind);
}

void Command::add_repeated(const char* names, const char* kind, std::vector<std::string>& values,
                           const char* help, char delimiter) const {
  app_->add_option(names, values, help)->type_name(kind)->delimiter(delimiter)->allow_extra_args(false);
}

void Command::add_flag(const char* names, bool& value, const char* help) const {
  app_->add_flag(names, value, help);
}

void Command::finish(const std::string& example, std::function<void()> run) const {
  app_->footer("Example: " + example);
  app_->callback([app = app_, run = std::move(run)] {
    if (!app->get_subcommands().empty()) return;
    const CLI::App* parent = app->get_parent();
    if (parent->get_parent() != nullptr && !parent->parse_order().empty())
      throw InvalidArgument(fmt::format("'{}' comes first, and its options after it", app->get_name()));
    run();
  });
}

std::vector<std::string> Command::rank_arguments() const {
  std::vector<std::string> words;
  for (const CLI::App* app = app_; app->get_parent() != nullptr; app = app->get_parent())
    words.insert(words.begin(), app->get_name());
  // Positional arguments were added first, so no option takes them for its own.
  for (const CLI::Option* option : app_->get_options()) {
    const std::string name = option->get_name();
    if (name == "--ranks" || name == "--ranks-as") continue;
    for (const std::string& value : option->reduced_results()) {
      if (option->count() == 0) continue;
      const std::string text = name == "--plan" ? path_for_ranks(value) : value;
      words.push_back(option->nonpositional() ? fmt::format("{}={}", name, text) : text);
    }
  }
  return words;
}

}  // namespace peerloom::cli
