#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "commands.hpp"

namespace peerloom::cli {

/// A subcommand whose values stay text, so that whoever interprets a bad one can say what would be right.
/// It spares its users CLI11's header, which is slow to compile.
class Command {
 public:
  Command(CLI::App& parent, const std::string& name, const std::string& help);

  CLI::App& app() const { return *app_; }

  // Names with no dash are of a positional argument. `kind` stands for the value in the help.

  /// If it is given twice, the last counts.
  void add(const char* names, const char* kind, std::optional<std::string>& value, const char* help) const;
  /// Several values follow its name.
  void add(const char* names, const char* kind, std::vector<std::string>& values, const char* help) const;
  /// It may be repeated, and with a `delimiter` give several at once.
  void add_repeated(const char* names, const char* kind, std::vector<std::string>& values, const char* help,
                    char delimiter = 0) const;
  void add_flag(const char* names, bool& value, const char* help) const;

  /// `run` is called unless a subcommand of this one was given.
  void finish(const std::string& example, std::function<void()> run) const;

  /// What was typed, less what starts the ranks: the arguments that make a launched rank do its part.
  std::vector<std::string> rank_arguments() const;

 private:
  CLI::App* app_;
};

}  // namespace peerloom::cli
