#include "ops/repertoire.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "ops/selection.hpp"
#include "plan/across_hosts.hpp"
#include "plan/collective.hpp"
#include "plan/file/format.hpp"
#include "plan/staged.hpp"

namespace peerloom::ops {
namespace {

using group::AddedAlgorithm;
using group::Call;
using group::Failure;

std::optional<Collective> collective_of(const plan::Plan& plan) {
  return plan.custom ? std::nullopt : std::optional(plan.collective);
}

/// A call's buffers are contiguous, so a custom collective runs in place only if one shift of the output
/// against the input makes the same memory of just those chunks that it says.
std::optional<int> in_place_at(const plan::Plan& plan, int rank) {
  if (plan.custom->in_place.empty()) return std::nullopt;
  const auto& under = plan.custom->in_place[static_cast<std::size_t>(rank)];
  const auto first = std::ranges::find_if(under, [](std::optional<int> index) { return index.has_value(); });
  if (first == under.end()) return std::nullopt;
  const int shift = first->value_or(0) - static_cast<int>(first - under.begin());
  for (int chunk = 0; chunk < std::ssize(under); ++chunk) {
    const bool covers = chunk + shift >= 0 && chunk + shift < plan::input_chunks(plan);
    if (under[static_cast<std::size_t>(chunk)] != (covers ? std::optional(chunk + shift) : std::nullopt))
      return std::nullopt;
  }
  return shift / plan.split;
}

bool hides_its_mode(const plan::Plan& plan) {
  if (plan.modes == Modes::both) return false;
  if (!plan.custom) return plan::has_root(plan);
  int overlaid = 0;
  for (int rank = 0; rank < plan.ranks(); ++rank) overlaid += in_place_at(plan, rank) ? 1 : 0;
  return overlaid != plan.ranks() && (overlaid != 0 || plan.modes == Modes::in_place);
}

/// Fails the group unless every rank has the same `key`. `text` stands for it in the message.
template <class Key>
void expect_alike(group::Member& member, Call::Kind kind, const Key& key, std::string_view text) {
  struct Claim {
    Key key;
    std::array<char, 200> text;

    bool operator==(const Claim& other) const { return key == other.key; }
  };
  Claim mine{key, {}};
  text.copy(mine.text.data(), mine.text.size() - 1);
  member.expect_alike({.kind = kind}, mine, [](const Claim& first, std::size_t rank, const Claim& other) {
    return fmt::format("rank 0 called {}, but rank {} called {}", first.text.data(), rank, other.text.data());
  });
}

}  // namespace

/// Each rank chooses by its own buffers, and all must choose alike. So where peers touch a buffer that only
/// the root has, the others go by the one that they have.
plan::Exposure needs_of(const plan::Plan& plan) {
  plan::Exposure needs;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const plan::Exposure exposed = plan::exposure(plan, rank);
    needs = {needs.input || exposed.input, needs.output || exposed.output};
  }
  const bool roots_own =
      plan::has_root(plan) && (only_root_has_input(plan.collective) ? needs.input : needs.output);
  return roots_own ? plan::Exposure{true, true} : needs;
}

Shape shape_of(const plan::Plan& plan, int rank) {
  if (!plan.custom) return Shape::of(plan.collective, rank, plan.ranks(), plan.root);
  return {"run", static_cast<std::size_t>(plan.custom->input_blocks),
          static_cast<std::size_t>(plan.custom->output_blocks), in_place_at(plan, rank)};
}

std::size_t Repertoire::position_of(std::optional<Collective> collective, std::string_view name) const {
  const auto is_it = [&](const Entry& entry) {
    return entry.collective == collective && same_name(entry.name, name);
  };
  return static_cast<std::size_t>(std::ranges::find_if(entries_, is_it) - entries_.begin());
}

plan::Plan Repertoire::placed(plan::Plan plan) const {
  if (member_.spans_hosts()) return plan::across_hosts(std::move(plan), member_.hosts());
  plan.hosts.clear();
  return plan;
}

plan::Plan Repertoire::build(const algorithms::Algorithm& algorithm, int root) const {
  return placed(algorithm.build_on(member_.hosts(), root));
}

Repertoire::Added Repertoire::checked(const plan::LoadedPlan& loaded) const {
  const plan::Plan& plan = loaded.plan;
  const auto refuse_as = [&](std::string_view reason) {
    refuse("add_algorithm", fmt::format("the plan {} {}", quote(plan.name), reason));
  };
  if (same_name(plan.name, "")) refuse_as("needs a name, for calls to know it by");
  if (plan.ranks() != member_.size())
    refuse_as(fmt::format("is for {} ranks, but the group has {}", plan.ranks(), member_.size()));
  plan::require_sound(plan::verify(loaded), "add_algorithm: the plan " + quote(plan.name));
  const std::size_t position = position_of(collective_of(plan), plan.name);
  if (position == most_added)
    refuse_as(fmt::format("would be one more than the {} that a group can add", most_added));
  const Added* earlier =
      position < entries_.size() ? added(AddedAlgorithm{position}.number(), plan.root) : nullptr;
  if (earlier != nullptr && earlier->plan != plan) refuse_as("has the name of another that was added before");

  Added result{.plan = plan,
               .needs = needs_of(plan),
               .always_staged = member_.spans_hosts() || hides_its_mode(plan),
               .shape = shape_of(plan, member_.rank())};
  const bool takes_any_buffers = result.needs == plan::Exposure() && plan.modes == Modes::both;
  if (takes_any_buffers && !member_.spans_hosts()) return result;
  result.staged = placed(takes_any_buffers ? plan : plan::staged(plan));
  if (const plan::Report report = plan::verify(*result.staged); !report.sound())
    refuse_as(fmt::format("cannot be made to run on plain buffers or across hosts: {}",
                          report.findings.front().message));
  return result;
}

void Repertoire::add(const plan::LoadedPlan& loaded) {
  Added plan;
  member_.agree({.kind = Call::Kind::add_algorithm},
                group::attempt(member_.rank(), [&] { plan = checked(loaded); }));
  const std::size_t digest = std::hash<std::string>()(plan::to_json(plan.plan));
  expect_alike(
      member_, Call::Kind::add_algorithm, digest,
      fmt::format("add_algorithm({}, whose steps have the digest {:x})", quote(plan.plan.name), digest));
  if (!member_.spans_hosts()) executor_.admit(plan.plan);
  if (plan.staged) executor_.admit(*plan.staged);

  const std::optional<Collective> collective = collective_of(plan.plan);
  const std::size_t position = position_of(collective, plan.plan.name);
  if (position == entries_.size()) entries_.push_back({plan.plan.name, collective});
  const int root = plan.plan.root;
  entries_[position].by_root.try_emplace(root, std::move(plan));
}

void Repertoire::prefer(Collective collective, std::string_view name, std::size_t least_bytes,
                        std::size_t most_bytes) {
  Preference preference{.collective = collective, .least_bytes = least_bytes, .most_bytes = most_bytes};
  member_.agree({.kind = Call::Kind::set_default}, group::attempt(member_.rank(), [&] {
                  if (!is_named(collective))
                    refuse("set_default",
                           fmt::format("there is no collective number {}", static_cast<int>(collective)));
                  if (least_bytes > most_bytes)
                    refuse("set_default",
                           fmt::format("the range from {} to {} bytes is empty", least_bytes, most_bytes));
                  preference.algorithm = find(collective, name);
                }));
  expect_alike(
      member_, Call::Kind::set_default, preference,
      fmt::format("set_default({}, {}, {}, {})", name_of(collective), quote(name), least_bytes, most_bytes));
  std::erase(preferences_, preference);
  preferences_.insert(preferences_.begin(), preference);
}

std::uint16_t Repertoire::find(std::optional<Collective> collective, std::string_view name) const {
  const std::size_t position = position_of(collective, name);
  if (position < entries_.size()) return AddedAlgorithm{position}.number();
  std::string message;
  try {
    if (collective) return algorithm_number(*collective, name);
    message = fmt::format("run: no custom collective has been added under the name {}", quote(name));
  } catch (const InvalidArgument& error) {
    message = error.what();
  }
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (entry.collective == collective) names.push_back(quote(entry.name));
  }
  throw InvalidArgument(
      names.empty() ? message : fmt::format("{}; the group has added {}", message, fmt::join(names, ", ")));
}

const Repertoire::Added* Repertoire::added(std::uint16_t number, int root) const {
  const auto which = AddedAlgorithm::of(number);
  if (!which) return nullptr;
  const std::map<int, Added>& by_root = entries_[which->position].by_root;
  const auto found = by_root.find(root);
  return found == by_root.end() ? nullptr : &found->second;
}

std::string_view Repertoire::name(std::uint16_t number) const {
  const auto which = AddedAlgorithm::of(number);
  return which ? std::string_view(entries_[which->position].name) : algorithms::catalog()[number].name;
}

plan::Plan Repertoire::plan_for(const Call& call) const {
  const auto which = AddedAlgorithm::of(call.algorithm);
  if (!which) return build(algorithms::catalog()[call.algorithm], call.root);
  const Added& chosen = entries_[which->position].by_root.at(call.root);
  return which->staged && chosen.staged ? *chosen.staged : placed(chosen.plan);
}

}  // namespace peerloom::ops
