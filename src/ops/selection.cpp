#include "ops/selection.hpp"

#include <limits>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t any = std::numeric_limits<std::size_t>::max();

/// The first rule of a collective that covers the bytes of one block applies.
struct Rule {
  Collective collective;
  std::size_t up_to;
  std::string_view plain;
  std::string_view symmetric = plain;
};

using enum Collective;

/// Every collective but all-reduce goes in packets up to some size, and then through scratch or directly.
std::vector<Rule> with_the_rest(std::vector<Rule> rules, std::size_t packets) {
  for (const Collective collective : values_of<Collective>()) {
    if (collective == all_reduce) continue;
    rules.push_back({collective, packets, "one_shot_packets"});
    rules.push_back({collective, any, "staged", "direct"});
  }
  return rules;
}

/// A one-shot plan has one wait, but each rank handles every peer's whole message, so its range shrinks
/// as peers are added. When ranks take turns on a core, a wait costs a turn, and the range grows.
std::vector<Rule> cpu_rules(std::size_t peers, bool crowded) {
  const std::size_t packets = peers == 1 ? 512 : 256;
  const std::size_t one_shot = crowded ? 64 * kib / peers : kib;
  return with_the_rest({{all_reduce, packets, "one_shot_packets"},
                        {all_reduce, one_shot, "one_shot"},
                        {all_reduce, 4 * kib / peers, "one_shot", "two_shot_direct"},
                        {all_reduce, any, "two_shot_staged", "two_shot_direct"}},
                       packets);
}

/// Packets double the bytes but need no fence, and a fence costs a trip to the peer and back.
std::vector<Rule> gpu_rules(std::size_t peers) {
  const std::size_t one_shot = 512 * kib / peers;
  return with_the_rest({{all_reduce, one_shot, "one_shot_packets"},
                        {all_reduce, 512 * kib, "two_shot_packets", "two_shot_direct"},
                        {all_reduce, any, "two_shot_staged", "two_shot_direct"}},
                       one_shot);
}

/// Packets save fences within a host, which count for little beside the network.
std::vector<Rule> rules_across_hosts(bool on_gpu) {
  std::vector<Rule> rules;
  for (const Collective collective : values_of<Collective>()) {
    rules.push_back(
        {collective, on_gpu ? 8 * kib : 2 * kib, algorithms::default_across_hosts(collective, true)});
    rules.push_back({collective, any, algorithms::default_across_hosts(collective, false)});
  }
  return rules;
}

/// With no peer, every plan is one pass from input to output.
std::vector<Rule> lone_rules() {
  std::vector<Rule> rules;
  for (const Collective collective : values_of<Collective>())
    rules.push_back({collective, any, collective == all_reduce ? "two_shot_staged" : "staged"});
  return rules;
}

}  // namespace

std::uint16_t algorithm_number(Collective collective, std::string_view name) {
  return static_cast<std::uint16_t>(&algorithms::find(collective, name) - algorithms::catalog().data());
}

Selection::Selection(bool on_gpu, int ranks, bool crowded, bool across_hosts)
    : ranges_(values_of<Collective>().size()) {
  const auto peers = static_cast<std::size_t>(ranks - 1);
  for (const Rule& rule : peers == 0     ? lone_rules()
                          : across_hosts ? rules_across_hosts(on_gpu)
                          : on_gpu       ? gpu_rules(peers)
                                         : cpu_rules(peers, crowded)) {
    ranges_[static_cast<std::size_t>(rule.collective)].push_back(
        {rule.up_to,
         {algorithm_number(rule.collective, rule.plain), algorithm_number(rule.collective, rule.symmetric)}});
  }
}

}  // namespace peerloom::ops
