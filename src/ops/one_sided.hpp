#pragma once

#include <optional>
#include <string_view>

#include "execute/executor.hpp"

namespace peerloom::ops {

/// The calls that involve no call of the peer's. They mean what `Group`'s do.
class OneSided {
 public:
  struct Update {
    std::uint64_t* word = nullptr;
    Signal op = Signal::set;
    std::uint64_t value = 0;
  };

  OneSided(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor)
      : member_(member), heap_(heap), executor_(executor) {}

  void put(View to, ConstView from, std::optional<Update> update, int peer, std::optional<Stream> stream);
  void get(View to, ConstView from, int peer, std::optional<Stream> stream);
  void signal(Update update, int peer, std::optional<Stream> stream);
  void wait_signal(const execute::Condition& condition, std::optional<Stream> stream);

 private:
  execute::Transfer begin(std::string_view call, View to, ConstView from, int peer);
  void add_signal(std::string_view call, execute::Transfer& transfer, Update update) const;
  std::byte* on_peer(std::string_view call, std::string_view role, ConstView view, int peer) const;
  void finish(std::string_view call, const execute::Transfer& transfer, std::optional<Stream> stream);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
};

}  // namespace peerloom::ops
