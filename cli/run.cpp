#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/collective.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "launcher.hpp"
#include "launcher_job.hpp"
#include "peerloom/error.hpp"
#include "values.hpp"

namespace peerloom::cli {
namespace {

constexpr const char* usage = "peerloom run -n N -- COMMAND...";

struct Arguments {
  std::string ranks;
  std::string hosts;
  std::string host_rank;
  std::string master;
  bool keep_going = false;
  std::string program;
};

std::optional<Hosts> parse_hosts(const CLI::App& run, const Arguments& arguments) {
  if (run.count("--hosts") + run.count("--host-rank") + run.count("--master") == 0) return std::nullopt;
  for (const char* option : {"--hosts", "--host-rank", "--master"}) {
    if (run.count(option) != 0) continue;
    throw InvalidArgument(fmt::format(
        "{} is missing; use: peerloom run --hosts H --host-rank I --master ADDRESS:PORT -n N -- COMMAND...",
        option));
  }
  const int count = parse_number("--hosts", "number of hosts", arguments.hosts, 1, max_ranks);
  return Hosts{count, parse_number("--host-rank", "number", arguments.host_rank, 0, count - 1),
               group::HostAndPort::parse("--master", arguments.master)};
}

int run_ranks(const CLI::App& run, const Arguments& arguments) {
  std::vector<std::string> command = run.remaining();
  if (!command.empty() && command[0] == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command[0].starts_with('-')) {
    throw InvalidArgument(fmt::format("run does not take {}; use: {}", quote(command[0]), usage));
  }
  if (run.count("-n") == 0) throw InvalidArgument(fmt::format("-n is missing; use: {}", usage));
  const int ranks = parse_number("-n", "number of ranks", arguments.ranks, 1, max_ranks);
  const std::optional<Hosts> hosts = parse_hosts(run, arguments);
  if (run.count("COMMAND") == 0) throw InvalidArgument(fmt::format("the command is missing; use: {}", usage));
  command.insert(command.begin(), arguments.program);
  return launch(hosts && hosts->count > 1 ? job_across_hosts(ranks, *hosts) : job_on_this_host(ranks),
                command, arguments.keep_going);
}

}  // namespace

void add_run(CLI::App& app, int& exit_code) {
  CLI::App* run = app.add_subcommand("run", "Start the ranks of a job on this host");
  const auto arguments = std::make_shared<Arguments>();
  run->add_option("-n,--ranks", arguments->ranks,
                  fmt::format("How many ranks on this host, 1 to {}", max_ranks))
      ->type_name("N");
  run->add_option("--hosts", arguments->hosts, "How many hosts the job spans; each needs PEERLOOM_SECRET")
      ->type_name("H");
  run->add_option("--host-rank", arguments->host_rank, "Which of them this is, from 0")->type_name("I");
  run->add_option("--master", arguments->master, "An address of host 0, and a port that is free there")
      ->type_name("ADDRESS:PORT");
  run->add_flag("--keep-going", arguments->keep_going,
                "Leave the other ranks running when one fails, so that they can shrink");
  // The program's arguments are left unparsed: in a list, CLI11 would split one that is in square brackets.
  run->add_option("COMMAND", arguments->program, "What each rank runs, with its arguments, after --")
      ->type_name("...");
  run->prefix_command();
  run->footer("Example: peerloom run -n 4 -- ./train --epochs 3");
  run->callback([run, arguments, &exit_code] { exit_code = run_ranks(*run, *arguments); });
}

}  // namespace peerloom::cli
