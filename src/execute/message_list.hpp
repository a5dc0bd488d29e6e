#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "execute/executor.hpp"

namespace peerloom::execute {

/// The messages of one call: checks them against each other, and puts them in an executor's order.
/// It keeps its memory from call to call, so that a warm one allocates nothing.
class MessageList {
 public:
  void clear() { listed_.clear(); }
  /// The sends come first. One whose data is null overlaps nothing.
  void add(const Message& message) { listed_.push_back({message, listed_.size()}); }
  /// Throws an `InvalidArgument` that names `call`, if `rank` cannot make them at once.
  void arrange(std::string_view call, int rank);

  /// Those between the rank and its peers.
  std::span<const Message> messages() const { return messages_; }
  /// What its messages to itself amount to.
  std::span<const Transfer> copies() const { return copies_; }

 private:
  struct Listed {
    Message message;
    std::size_t position = 0;
  };

  void pair_own(std::string_view call, int rank);
  void check_apart(std::string_view call);

  std::vector<Listed> listed_;
  std::vector<Message> messages_;
  std::vector<Transfer> copies_;
};

/// One end of a message, which its peer does not fetch.
inline Message message_of(group::Call::Kind kind, ConstView data, int peer) {
  return {{.count = data.count, .kind = kind, .type = data.type, .root = static_cast<std::uint16_t>(peer)},
          static_cast<std::byte*>(const_cast<void*>(data.data))};
}

}  // namespace peerloom::execute
