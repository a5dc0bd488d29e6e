#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "execute/message_list.hpp"
#include "peerloom/message.hpp"

namespace peerloom::ops {

/// Sends and receives, which mean what `Group`'s do.
class TwoSided {
 public:
  TwoSided(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor)
      : member_(member), heap_(heap), executor_(executor) {}

  /// `call` is the name that errors give.
  void exchange(std::string_view call, std::span<const Send> sends, std::span<const Receive> receives,
                std::optional<Stream> stream);

  /// For a rank that closes the group. Fails it if a message is now sure to stay unreceived.
  void settle();

 private:
  void list(std::string_view call, group::Call::Kind kind, ConstView data, int peer,
            std::optional<Stream> stream);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
  execute::MessageList list_;
};

}  // namespace peerloom::ops
