#pragma once

#include <exception>
#include <functional>
#include <vector>

#include "communicator.hpp"
#include "errors.hpp"

namespace peerloom::nccl {

struct Message {
  View data;
  int peer = 0;
  bool is_sent = false;
  Stream stream{};
};

/// The calls that a thread makes between `ncclGroupStart` and `ncclGroupEnd`.
///
/// They run in this order: what meets the peers on the host, collectives, each communicator's messages all at
/// once, and last what ends a communicator. What can block runs on a thread for each communicator, so that
/// one thread can drive several ranks.
class Batch {
 public:
  /// Null outside a group.
  static Batch* current();
  static void start();
  static Result end();

  void add(Comm comm, const CollectiveCall& call) { share_of(comm).collectives.push_back(call); }
  void add(Comm comm, const Message& message) { share_of(comm).messages.push_back(message); }
  void add_meeting(Comm comm, std::function<void()> meeting) {
    share_of(comm).meetings.push_back(std::move(meeting));
  }
  void add_ending(std::function<void()> ending) { endings_.push_back(std::move(ending)); }
  /// A communicator that does not block is starting, so the program must ask for its state.
  void note_joining() { is_joining_ = true; }
  /// As in NCCL, a call that is refused makes `end` drop the others and fail.
  void spoil(std::exception_ptr error) {
    if (!error_) error_ = std::move(error);
  }

 private:
  struct Share {
    Comm comm;
    std::vector<std::function<void()>> meetings{};
    std::vector<CollectiveCall> collectives{};
    std::vector<Message> messages{};
  };

  Share& share_of(Comm comm);
  void run();
  void side_by_side(const std::function<void(Share&)>& action);

  int depth_ = 0;
  bool is_joining_ = false;
  std::vector<Share> shares_;
  std::vector<std::function<void()>> endings_;
  std::exception_ptr error_;
};

/// As `guarded`, for a call that a group may hold. `body` takes the thread's batch, or null.
template <class Body>
Result batchable(const char* call, const Body& body) noexcept {
  Batch* const batch = Batch::current();
  try {
    body(batch);
    return Result::success;
  } catch (...) {
    if (batch != nullptr) batch->spoil(std::current_exception());
    return report_current(call);
  }
}

/// Moves a communicator's messages all at once, on the stream of the first.
void move_messages(Comm comm, std::span<const Message> messages);

}  // namespace peerloom::nccl
