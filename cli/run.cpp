#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <charconv>
#include <memory>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "commands.hpp"
#include "launcher.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

constexpr const char* usage = "peerloom run -n N -- COMMAND...";

struct Arguments {
  std::string ranks;
  std::string program;
};

int parse_ranks(const std::string& text) {
  int ranks = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, ranks);
  if (error != std::errc() || stop != end || ranks < 1 || ranks > max_launched_ranks) {
    throw InvalidArgument(
        fmt::format("-n takes a number of ranks from 1 to {}, not {}", max_launched_ranks, quote(text)));
  }
  return ranks;
}

int run_ranks(const CLI::App& run, const Arguments& arguments) {
  std::vector<std::string> command = run.remaining();
  if (!command.empty() && command[0] == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command[0].starts_with('-')) {
    throw InvalidArgument(fmt::format("run does not take {}; use: {}", quote(command[0]), usage));
  }
  if (run.count("-n") == 0) throw InvalidArgument(fmt::format("-n is missing; use: {}", usage));
  const int ranks = parse_ranks(arguments.ranks);
  if (run.count("COMMAND") == 0) throw InvalidArgument(fmt::format("the command is missing; use: {}", usage));
  command.insert(command.begin(), arguments.program);
  return launch(ranks, command);
}

}  // namespace

void add_run(CLI::App& app, int& exit_code) {
  CLI::App* run = app.add_subcommand("run", "Start the ranks of a job on this host");
  const auto arguments = std::make_shared<Arguments>();
  run->add_option("-n,--ranks", arguments->ranks, fmt::format("How many ranks, 1 to {}", max_launched_ranks))
      ->type_name("N");
  // The program's arguments are left unparsed: in a list, CLI11 would split one that is in square brackets.
  run->add_option("COMMAND", arguments->program, "What each rank runs, with its arguments, after --")
      ->type_name("...");
  run->prefix_command();
  run->footer("Example: peerloom run -n 4 -- ./train --epochs 3");
  run->callback([run, arguments, &exit_code] { exit_code = run_ranks(*run, *arguments); });
}

}  // namespace peerloom::cli
