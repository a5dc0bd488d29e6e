#include "ops/one_sided.hpp"

#include <fmt/format.h>

#include "base/names.hpp"
#include "ops/arguments.hpp"

namespace peerloom::ops {

execute::Transfer OneSided::begin(std::string_view call, View to, ConstView from, int peer) {
  member_.check();
  check_peer(call, peer, member_.size());
  check_view(call, "destination", to);
  check_view(call, "source", from);
  if (to.type != from.type || to.count != from.count) {
    refuse(call, fmt::format("the source has {} elements of {}, but the destination has {} of {}", from.count,
                             name_of(from.type), to.count, name_of(to.type)));
  }
  return {.to = to.data, .from = from.data, .bytes = to.bytes(), .peer = peer};
}

std::byte* OneSided::on_peer(std::string_view call, std::string_view role, ConstView view, int peer) const {
  if (view.count == 0) return nullptr;
  const group::Location location = heap_.find(view.data, view.bytes());
  if (!location) {
    refuse(call,
           fmt::format(
               "the {} ({} bytes at {}) is not within this rank's own copy of the group's symmetric memory",
               role, view.bytes(), view.data));
  }
  if (heap_.is_ambiguous(view.data, view.bytes(), peer)) {
    refuse(call, fmt::format("the {} lies in two windows that put it at different places of rank {}: release "
                             "one, or copy through the window's peer({})",
                             role, peer, peer));
  }
  return location.on(peer);
}

void OneSided::add_signal(std::string_view call, execute::Transfer& transfer, Update update) const {
  const ConstView word(update.word, 1, DataType::uint64);
  check_view(call, "signal word", word);
  if (!is_named(update.op))
    refuse(call, fmt::format("there is no signal operation number {}", static_cast<int>(update.op)));
  transfer.word = reinterpret_cast<std::uint64_t*>(on_peer(call, "signal word", word, transfer.peer));
  transfer.op = update.op;
  transfer.value = update.value;
}

void OneSided::finish(std::string_view call, const execute::Transfer& transfer,
                      std::optional<Stream> stream) {
  const auto to = reinterpret_cast<std::uintptr_t>(transfer.to);
  const auto from = reinterpret_cast<std::uintptr_t>(transfer.from);
  if (to != from && to < from + transfer.bytes && from < to + transfer.bytes) {
    refuse(call, "the source and the destination overlap");
  }
  executor_.transfer(transfer, stream);
}

void OneSided::put(View to, ConstView from, std::optional<Update> update, int peer,
                   std::optional<Stream> stream) {
  const std::string_view call = update ? "put_signal" : "put";
  execute::Transfer transfer = begin(call, to, from, peer);
  transfer.to = on_peer(call, "destination", to, peer);
  if (update) add_signal(call, transfer, *update);
  if (from.count != 0) executor_.check_reach("source", from.data, stream);
  finish(call, transfer, stream);
}

void OneSided::get(View to, ConstView from, int peer, std::optional<Stream> stream) {
  execute::Transfer transfer = begin("get", to, from, peer);
  transfer.from = on_peer("get", "source", from, peer);
  transfer.fetches = true;
  if (to.count != 0) executor_.check_reach("destination", to.data, stream);
  finish("get", transfer, stream);
}

void OneSided::signal(Update update, int peer, std::optional<Stream> stream) {
  execute::Transfer transfer = begin("signal", {}, {}, peer);
  add_signal("signal", transfer, update);
  executor_.transfer(transfer, stream);
}

void OneSided::wait_signal(const execute::Condition& condition, std::optional<Stream> stream) {
  constexpr std::string_view call = "wait_signal";
  member_.check();
  const ConstView word(condition.word, 1, DataType::uint64);
  check_view(call, "signal word", word);
  on_peer(call, "signal word", word, member_.rank());
  if (!is_named(condition.compare)) {
    refuse(call, fmt::format("there is no comparison number {}", static_cast<int>(condition.compare)));
  }
  executor_.wait(condition, stream);
}

}  // namespace peerloom::ops
