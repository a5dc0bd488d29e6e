#include "ops/tuning/agreement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "kernel/digest.hpp"
#include "plan/show/text.hpp"

namespace peerloom::ops {
namespace {

constexpr group::Call start{.kind = group::Call::Kind::start};

struct Claim {
  bool names_file = false;
  ReductionOrder order = ReductionOrder::fixed;
  std::size_t bytes = 0;
  kernel::Digest digest{};
  group::Failure failure{};
};

/// Gives every rank the `bytes` bytes that rank 0 has in `text`.
void share(group::Member& member, std::string& text, std::size_t bytes) {
  using Part = std::array<char, group::Contribution::capacity>;
  text.resize(bytes);
  for (std::size_t at = 0; at < bytes; at += sizeof(Part)) {
    Part part{};
    const std::size_t length = text.copy(part.data(), part.size(), at);
    text.replace(at, length, member.gather(start, part).front().data(), length);
  }
}

}  // namespace

AgreedTuning agree_on_tuning(group::Member& member) {
  const Settings& settings = member.settings();
  Claim mine{.names_file = !settings.tuning.empty(), .order = settings.reduction_order};
  std::string text;
  if (mine.names_file) {
    mine.failure = group::attempt(member.rank(), [&] { text = TuningFile::read(settings.tuning); });
    mine.bytes = text.size();
    mine.digest = kernel::Digest::of(text);
  }
  const std::vector<Claim> all = member.gather(start, mine);
  const Claim& first = all.front();
  if (first.failure) first.failure.raise();
  AgreedTuning agreed{.order = std::ranges::min(all, {}, &Claim::order).order};

  std::vector<int> others;
  for (int rank = 0; rank < member.size(); ++rank) {
    if (all[static_cast<std::size_t>(rank)].digest != first.digest) others.push_back(rank);
  }
  if (member.rank() == 0 && !others.empty()) {
    log(settings.log, LogLevel::warning, 0,
        fmt::format("the tuning of {} differs from rank 0's, so all ranks use {}", format_ranks(others),
                    first.names_file ? quote(settings.tuning) : "none"));
  }
  if (!first.names_file) return agreed;
  if (!others.empty()) share(member, text, first.bytes);
  member.agree(start, group::attempt(member.rank(), [&] {
                 agreed.file = std::make_shared<const TuningFile>(
                     TuningFile::parse(text, member.rank() == 0 ? settings.tuning : "rank 0's tuning file"));
               }));
  return agreed;
}

Hardware agree_on_hardware(group::Member& member, backend::Device& device, int ranks_per_device) {
  std::array<char, 256> own{};
  device.name().copy(own.data(), own.size() - 1);
  std::set<std::string> models;
  // A name comes from firmware, and must be the same after a trip through JSON.
  for (const auto& model : member.gather(start, own)) models.insert(plan::printable(model.data()));
  Hardware hardware{.backend = device.backend(),
                    .ranks_per_gpu = backend::is_gpu(device) ? ranks_per_device : 0};
  for (const std::string& model : models) hardware.device += (hardware.device.empty() ? "" : " + ") + model;
  hardware.ranks_per_host.resize(static_cast<std::size_t>(std::ranges::max(member.hosts())) + 1);
  for (const int host : member.hosts()) ++hardware.ranks_per_host[static_cast<std::size_t>(host)];
  return hardware;
}

}  // namespace peerloom::ops
