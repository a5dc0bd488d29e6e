// The three commands share this file because CLI11 is slow to compile.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "algorithms/catalog.hpp"
#include "base/file.hpp"
#include "base/names.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "execute/device/emit.hpp"
#include "peerloom/error.hpp"
#include "plan/file/load.hpp"
#include "plan/limits.hpp"
#include "plan/show/svg.hpp"
#include "plan/show/text.hpp"
#include "values.hpp"

namespace peerloom::cli {
namespace {

struct PlanArguments {
  std::string algorithm;
  std::string ranks;
  std::string ranks_per_host;
  std::string root;
  std::string output;
};

struct ShowArguments {
  std::string file;
  std::string svg;
  bool kernel = false;
  std::string rank = "0";
  std::string type = "float32";
  std::string op = "sum";
};

std::string full_name(const algorithms::Algorithm& algorithm) {
  return fmt::format("{}/{}", name_of(algorithm.collective), algorithm.name);
}

const algorithms::Algorithm& find_algorithm(const std::string& text) {
  if (const std::size_t slash = text.find('/'); slash != std::string::npos) {
    return algorithms::find(parse<Collective>("the collective", text.substr(0, slash)),
                            text.substr(slash + 1));
  }
  std::vector<std::string> names;
  std::vector<const algorithms::Algorithm*> matches;
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    names.push_back(full_name(algorithm));
    if (same_name(text, algorithm.name)) matches.push_back(&algorithm);
  }
  if (matches.empty()) {
    throw InvalidArgument(
        fmt::format("{} is not an algorithm; use one of {}", quote(text), fmt::join(names, ", ")));
  }
  if (matches.size() > 1) {
    fmt::print(stderr, "peerloom: taking {}; for another collective, write it as in {}\n",
               full_name(*matches[0]), full_name(*matches[1]));
  }
  return *matches[0];
}

void write_plan(const PlanArguments& arguments) {
  const int ranks = parse_number("-n", "number", arguments.ranks, 1, plan::limits::ranks);
  const int per_host =
      arguments.ranks_per_host.empty()
          ? ranks
          : parse_number("--ranks-per-host", "number", arguments.ranks_per_host, 1, plan::limits::ranks);
  const algorithms::Algorithm& algorithm = find_algorithm(arguments.algorithm);
  if (!arguments.root.empty() && !is_rooted(algorithm.collective)) {
    throw InvalidArgument(fmt::format("{} has no root; leave out --root", name_of(algorithm.collective)));
  }
  const int root =
      arguments.root.empty() ? 0 : parse_number("--root", "number", arguments.root, 0, ranks - 1);
  plan::save_plan(algorithm.build_on_hosts(ranks, std::min(per_host, ranks), root), arguments.output);
}

int verify_file(const std::string& file, bool json) {
  const plan::LoadedPlan loaded = plan::load_plan(file);
  const plan::Report report = plan::verify(loaded);
  fmt::print("{}", json ? plan::report_as_json(loaded.plan, report)
                        : plan::report_as_text(loaded.plan, report, file));
  return report.sound() ? exit_success : exit_failure;
}

std::string kernel_of(const plan::Plan& plan, const ShowArguments& arguments) {
  if (plan.ranks() > max_ranks) {
    throw InvalidArgument(
        fmt::format("a kernel serves up to {} ranks, but the plan has {}", max_ranks, plan.ranks()));
  }
  return execute::emit_kernel(plan, parse_number("--rank", "number", arguments.rank, 0, plan.ranks() - 1),
                              parse_type(arguments.type), parse_op("--op", arguments.op));
}

int show_file(const ShowArguments& arguments) {
  const plan::LoadedPlan loaded = plan::load_plan(arguments.file);
  const plan::Report report = plan::verify(loaded);
  const std::string verdict = plan::report_as_text(loaded.plan, report, arguments.file);
  if (!arguments.svg.empty()) write_file(arguments.svg, plan::draw_svg(loaded.plan, report));
  if (arguments.kernel && !report.sound()) {
    fmt::print(stderr, "{}peerloom: only a sound plan has a kernel\n", verdict);
    return exit_failure;
  }
  if (arguments.kernel) {
    fmt::print("{}", kernel_of(loaded.plan, arguments));
  } else {
    fmt::print("{}{}", arguments.svg.empty() ? plan::list_steps(loaded.plan, report) + '\n' : "", verdict);
  }
  return exit_success;
}

}  // namespace

void add_plan(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("plan", "Write a built-in algorithm's plan to a file");
  const auto arguments = std::make_shared<PlanArguments>();
  command
      ->add_option("ALGORITHM", arguments->algorithm,
                   "NAME or COLLECTIVE/NAME, as 'peerloom info' lists them")
      ->required();
  command->add_option("-n,--ranks", arguments->ranks, "How many ranks")->type_name("N")->required();
  command->add_option("--ranks-per-host", arguments->ranks_per_host, "Default: all on one host")
      ->type_name("K");
  command->add_option("--root", arguments->root, "Of a collective that has one; default 0")->type_name("R");
  command->add_option("-o,--output", arguments->output, "The file to write")->type_name("FILE")->required();
  command->footer("Example: peerloom plan all_reduce/two_shot_direct -n 4 -o plan.json");
  command->callback([arguments, &exit_code] {
    write_plan(*arguments);
    exit_code = exit_success;
  });
}

void add_verify(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("verify", "Prove a plan right, or say what is wrong with it");
  const auto file = std::make_shared<std::string>();
  command->add_option("FILE", *file, "A plan of Peerloom or of MSCCL++")->required();
  const auto json = std::make_shared<bool>();
  command->add_flag("--json", *json, "Print JSON instead of text");
  command->callback([file, json, &exit_code] { exit_code = verify_file(*file, *json); });
}

void add_show(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("show", "List a plan's steps, draw them, or print its kernel");
  const auto arguments = std::make_shared<ShowArguments>();
  command->add_option("FILE", arguments->file, "A plan of Peerloom or of MSCCL++")->required();
  command->add_option("--svg", arguments->svg, "Draw a timeline instead of the listing")->type_name("OUT");
  CLI::Option* kernel =
      command->add_flag("--kernel", arguments->kernel, "Print the kernel instead of the listing");
  command->add_option("--rank", arguments->rank, "The kernel's rank; default 0")->needs(kernel);
  command->add_option("-d,--type", arguments->type, "The kernel's element type; default float32")
      ->needs(kernel);
  command->add_option("--op", arguments->op, "The kernel's reduction; default sum")->needs(kernel);
  command->callback([arguments, &exit_code] { exit_code = show_file(*arguments); });
}

}  // namespace peerloom::cli
