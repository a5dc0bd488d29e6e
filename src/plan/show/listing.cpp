#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "plan/collective.hpp"
#include "plan/file/format.hpp"
#include "plan/show/text.hpp"

namespace peerloom::plan {
namespace {

/// The length of the printable character that `text` starts with, or 0.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  unsigned code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  const unsigned least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  // XML has no way to write these.
  const bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
  return code >= least && code <= 0x10ffff && !reserved ? length : 0;
}

std::string list_chunks(const std::vector<Chunk>& chunks, int rank, std::string_view separator) {
  std::string text;
  for (const Chunk& chunk : chunks) {
    text += fmt::format("{}{}[{}]", text.empty() ? "" : separator, name_of(chunk.buffer), chunk.index);
    if (chunk.rank != rank) text += fmt::format("@{}", chunk.rank);
  }
  return text;
}

std::string list_flags(const Step& step) {
  std::string text;
  for (const Flag& flag : step.flags) {
    text += fmt::format("{}flag {} {} rank {}", text.empty() ? "" : ", ", flag.index,
                        step.kind == Step::Kind::signal ? "of" : "from", flag.peer);
  }
  return step.distance == 0 ? text : fmt::format("{}, at distance {}", text, step.distance);
}

bool is_named_in(const Report& report, int rank, int step) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return std::ranges::any_of(
        finding.places, [&](const Location& place) { return place.rank == rank && place.step == step; });
  });
}

}  // namespace

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    clean += length > 0 ? text.substr(0, length) : "\xef\xbf\xbd";
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

std::string title_of(const Plan& plan) {
  const std::string_view collective = collective_name(plan);
  return printable(fmt::format(
      "{}: {} on {} rank{}{}", quote(plan.name), plan.custom ? quote(collective) : std::string(collective),
      plan.ranks(), plan.ranks() == 1 ? "" : "s", has_root(plan) ? fmt::format(", root {}", plan.root) : ""));
}

std::string describe(const Step& step, int rank) {
  if (!moves_data(step)) return fmt::format("{:<6} {}", step_name(step.kind), list_flags(step));
  return fmt::format("{:<6} {} -> {}{}", step_name(step.kind), list_chunks(step.sources, rank, " + "),
                     list_chunks(step.destinations, rank, ", "), step.completes ? " (complete)" : "");
}

std::string list_steps(const Plan& plan, const Report& report) {
  std::string text = fmt::format(
      "{}\nmodes {}, split {}, depth {}; per rank: workers {}, scratch chunks {}, packet chunks {}, flags "
      "{}\n",
      title_of(plan), name_of(plan.modes), plan.split, plan.depth, plan.workers, plan.scratch_chunks,
      plan.packet_chunks, plan.flags);
  if (plan.threads != 0) text += fmt::format("{} threads for each worker\n", plan.threads);
  if (plan.replicas != 0) text += fmt::format("{} replicas\n", plan.replicas);
  if (plan.piece_bytes != 0) text += fmt::format("pieces of up to {} bytes\n", plan.piece_bytes);
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const std::string host = rank < std::ssize(plan.hosts) ? fmt::format(", host {}", plan.hosts[rank]) : "";
    text += fmt::format("\nrank {}{}\n   step  worker  stage\n", rank, host);
    for (int index = 0; index < std::ssize(plan.steps[rank]); ++index) {
      const Step& step = plan.steps[rank][index];
      text += fmt::format("{}{:>6}  {:>6}  {:>5}  {}\n", is_named_in(report, rank, index) ? '!' : ' ', index,
                          step.worker, step.stage, describe(step, rank));
    }
  }
  return text;
}

}  // namespace peerloom::plan
