#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "execute/executor.hpp"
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
  /// A message, and its place in the user's lists.
  struct Listed {
    execute::Message message;
    std::size_t position = 0;
  };

  void list(std::string_view call, group::Call::Kind kind, ConstView data, int peer,
            std::optional<Stream> stream);
  /// Takes the messages of this rank to itself out of the list, and makes copies of them.
  void pair_own(std::string_view call);
  void check_apart(std::string_view call);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
  // Kept from call to call, so that a warm one allocates nothing.
  std::vector<Listed> listed_;
  std::vector<execute::Message> messages_;
  std::vector<execute::Transfer> own_;
};

}  // namespace peerloom::ops
