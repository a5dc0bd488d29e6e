#include "ops/tuning/recipe.hpp"

#include <fmt/core.h>

#include <tuple>

#include "base/text.hpp"
#include "plan/show/text.hpp"

namespace peerloom::ops {

std::string Recipe::changes() const {
  std::string text;
  const auto add = [&](std::string_view part) { text.append(text.empty() ? "" : ", ").append(part); };
  const auto add_count = [&](int count, std::string_view thing) {
    if (count != 0) add(fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s"));
  };
  if (protocol) add(name_of(*protocol));
  add_count(workers, "worker");
  add_count(threads, "thread");
  add_count(replicas, "replica");
  if (piece_bytes != 0) add("piece " + format_bytes(static_cast<std::size_t>(piece_bytes)));
  return text;
}

std::string Recipe::label() const {
  const std::string changed = changes();
  return plan::printable(algorithm) + (plan ? " [own]" : "") + (changed.empty() ? "" : " (" + changed + ")");
}

bool Recipe::operator==(const Recipe& other) const {
  const auto fields = [](const Recipe& of) {
    return std::tie(of.threads, of.replicas, of.piece_bytes, of.workers, of.protocol, of.collective,
                    of.algorithm);
  };
  return fields(*this) == fields(other) &&
         (plan == other.plan || (plan && other.plan && *plan == *other.plan));
}

}  // namespace peerloom::ops
