// What the default plans ask of a network, on more hosts than can be run. The figures are computed from the
// verified plans, not measured. `network_costs [MOST_HOSTS]` prints them as a Markdown table.

#include <fmt/core.h>

#include <charconv>
#include <cstdio>
#include <string_view>
#include <vector>

#include "algorithms/catalog.hpp"
#include "algorithms/network_costs.hpp"
#include "plan/across_hosts.hpp"
#include "plan/hosts.hpp"
#include "plan/limits.hpp"
#include "plan/verify.hpp"

namespace {

using namespace peerloom;

constexpr int ranks_per_host = 8;
constexpr int fewest_hosts = 8;
constexpr int most_hosts = plan::limits::ranks / ranks_per_host;

/// Prints a row, and returns whether the plan is sound.
bool print_row(Collective collective, bool small, int count) {
  const std::vector<int> hosts = plan::fill_hosts(count * ranks_per_host, ranks_per_host);
  const auto& algorithm = algorithms::find(collective, algorithms::default_across_hosts(collective, small));
  const plan::Plan plan = plan::across_hosts(algorithm.build_on(hosts), hosts);
  const plan::Report report = plan::verify(plan);
  for (const plan::Finding& finding : report.findings) fmt::print(stderr, "{}\n", finding.message);
  if (!report.sound()) return false;

  // Each element must leave all hosts but one, or reach them, or in an all-reduce do both. In one hop, each
  // host of an all-reduce would have to send the whole message to every other.
  const int phases = collective == Collective::all_reduce ? 2 : 1;
  const plan::network::Costs costs = plan::network::costs_of(plan);
  fmt::print("| `{}` | {} | {} | {} ({}) | {} ({}) | {} | {} | {} |\n", name_of(collective),
             small ? "packets" : "pipelined", count, report.between_hosts.messages, phases * (count - 1),
             costs.hops, phases, report.longest_wait_chain, costs.messages(), costs.most_from_a_rank);
  return std::fflush(stdout) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  int last = most_hosts;
  const std::string_view text = argc > 1 ? argv[1] : "";
  const auto [end, error] = std::from_chars(text.begin(), text.end(), last);
  if (argc > 2 || (argc == 2 && (error != std::errc() || end != text.end())) || last < fewest_hosts ||
      last > most_hosts) {
    fmt::print(stderr, "usage: network_costs [MOST_HOSTS], from {} to {}\n", fewest_hosts, most_hosts);
    return 2;
  }
  fmt::print(
      "| Collective | Form | Hosts | Bytes between hosts | Network hops | Waits in a row | Network messages "
      "| "
      "Most from a rank |\n|---|---|---|---|---|---|---|---|\n");
  bool sound = true;
  for (const Collective collective :
       {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter}) {
    for (const bool small : {true, false}) {
      for (int hosts = fewest_hosts; hosts <= last; hosts *= 2) sound &= print_row(collective, small, hosts);
    }
  }
  return sound ? 0 : 1;
}
