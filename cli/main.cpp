#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "commands.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

int complain(std::string_view message, int exit_code) {
  // One write, so that the lines of several ranks do not mix.
  std::fputs(fmt::format("peerloom: {}\n", message).c_str(), stderr);
  return exit_code;
}

std::string list_commands(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string list_options(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional() && !option->get_group().empty()) names.push_back(option->get_name());
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

/// One line that says what is wrong with the call, and what would be right.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> unknown = app.remaining(true);
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  if (chosen.empty()) {
    const std::string fault = unknown.empty() ? "no command given" : quote(unknown[0]) + " is not a command";
    return fmt::format("{}; use one of {}, or --help", fault, list_commands(app));
  }
  const std::vector<CLI::App*> inner = chosen[0]->get_subcommands();
  const CLI::App& command = inner.empty() ? *chosen[0] : *inner[0];
  const std::string name = chosen[0]->get_name() + (inner.empty() ? "" : " " + command.get_name());
  if (!unknown.empty() && unknown[0] != "--") {
    return fmt::format("{} does not take {}; its options are {}", name, quote(unknown[0]),
                       list_options(command));
  }
  std::string message = error.what();
  std::erase_if(message, [](unsigned char c) { return c < ' '; });
  return fmt::format("{}; see 'peerloom {} --help'", message, name);
}

int run_command(int argc, char** argv) {
  CLI::App app("Symmetric memory and collectives for the ranks of a job.", "peerloom");
  app.set_version_flag("--version", "peerloom " PEERLOOM_VERSION);
  app.require_subcommand(1);
  int exit_code = exit_success;
  add_info(app, exit_code);
  add_run(app, exit_code);
  add_bench(app, exit_code);
  add_tune(app, exit_code);
  add_plan(app, exit_code);
  add_verify(app, exit_code);
  add_show(app, exit_code);
  add_cache(app, exit_code);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(explain(app, error), exit_bad_call);
  }
  return exit_code;
}

}  // namespace
}  // namespace peerloom::cli

int main(int argc, char** argv) {
  namespace cli = peerloom::cli;
  try {
    const int exit_code = cli::run_command(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return cli::complain("cannot write to standard output", cli::exit_failure);
    }
    return exit_code;
  } catch (const peerloom::InvalidArgument& error) {
    return cli::complain(error.what(), cli::exit_bad_call);
  } catch (const std::exception& error) {
    return cli::complain(error.what(), cli::exit_failure);
  }
}
