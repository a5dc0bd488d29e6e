#include "ops/tuning/table.hpp"

#include <fmt/core.h>

#include <set>

#include "base/arithmetic.hpp"
#include "peerloom/error.hpp"

namespace peerloom::ops {
namespace {

/// The default algorithms of a range of block sizes. One that serves so few that it is missed is not
/// replaced.
std::set<std::uint16_t> defaults_between(const Selection& defaults, const TuningEntry::Key& key,
                                         std::size_t least, std::size_t most) {
  std::set<std::uint16_t> found;
  for (std::size_t bytes = least;; bytes = std::min(bytes + bytes / 8 + 1, most)) {
    const Selection::Choice choice = defaults.choose(key.collective, bytes);
    found.insert(key.symmetric ? choice.symmetric : choice.plain);
    if (bytes == most) return found;
  }
}

}  // namespace

TuningTable::TuningTable(const TuningFile& file, const Hardware& hardware, const group::Member& member,
                         const Selection& defaults, TunedPlans& plans) {
  for (const TuningEntry& entry : file.entries()) {
    if (entry.key.hardware != hardware || !entry.recipe) continue;
    try {
      add(entry, *entry.recipe, member, defaults, plans);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(fmt::format("{} cannot run: {}", entry.place, error.what()));
    }
  }
}

void TuningTable::add(const TuningEntry& entry, const Recipe& recipe, const group::Member& member,
                      const Selection& defaults, TunedPlans& plans) {
  const TuningEntry::Key& key = entry.key;
  const TunedPlans::Proof& proof = plans.prove(recipe);
  if (!key.symmetric && !proof.takes_any_buffers())
    throw InvalidArgument(
        "it is for plain buffers, but its plan needs symmetric ones or serves only one mode");

  const auto blocks = static_cast<std::size_t>(
      std::max(input_blocks(key.collective, member.size()), output_blocks(key.collective, member.size())));
  Range range{divide_up(entry.min_bytes, blocks), entry.max_bytes / blocks};
  if (range.least > range.most) return;
  const std::set<std::uint16_t> all = defaults_between(defaults, key, range.least, range.most);
  for (const std::uint16_t algorithm : all) {
    if (member.settings().reduction_order == ReductionOrder::any ||
        plans.keeps_bits(proof, key.type, algorithm))
      range.replaces.push_back(algorithm);
  }
  if (range.replaces.size() < all.size()) ++reordering_;
  if (range.replaces.empty()) return;
  range.tuned = plans.add(recipe);
  rows_.resize(2 * Names<Collective>::all.size() * Names<DataType>::all.size());
  rows_[row_of(key.collective, key.type, key.symmetric)].push_back(std::move(range));
}

}  // namespace peerloom::ops
