#include "batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <memory>

#include "base/tensor.hpp"
#include "devices.hpp"
#include "peerloom/device/detail/layout.hpp"

namespace peerloom::nccl {
namespace {

/// A plain pointer, so that looking at it costs a call no check of whether it has been initialised.
thread_local Batch* threads_batch = nullptr;

/// Refuses now what `move_messages` would refuse only after the group's collectives had run.
void check_together(int rank, std::span<const Message> messages) {
  constexpr std::size_t most = detail::channels::most_messages;
  if (messages.size() > most) {
    throw InvalidArgument(
        fmt::format("a group takes up to {} messages for a communicator, not {}", most, messages.size()));
  }
  std::vector<std::pair<std::size_t, DataType>> to_itself;
  std::vector<std::pair<std::size_t, DataType>> from_itself;
  std::vector<View> rooms;
  for (const auto& [data, peer, is_sent, stream] : messages) {
    if (peer == rank) (is_sent ? to_itself : from_itself).emplace_back(data.count, data.type);
    if (!is_sent && data.count != 0) rooms.push_back(data);
  }
  if (to_itself != from_itself) {
    throw InvalidArgument(
        fmt::format("rank {}'s sends to itself and receives from itself must pair up in a group, with equal "
                    "counts and types",
                    rank));
  }
  std::ranges::sort(rooms, {}, &View::data);
  if (std::ranges::adjacent_find(rooms, overlap) != rooms.end())
    throw InvalidArgument("two receives of a group overlap in memory");
}

}  // namespace

void move_messages(Comm comm, std::span<const Message> messages) {
  if (messages.empty()) return;
  const Communicator::Use use(comm);
  const Stream stream = messages.front().stream;
  std::vector<void*> others;
  for (const Message& message : messages) {
    if (message.stream.native != stream.native && std::ranges::count(others, message.stream.native) == 0)
      others.push_back(message.stream.native);
  }
  for (void* other : others) follow(use->device(), stream, {other});

  std::vector<Send> sends;
  std::vector<Receive> receives;
  std::vector<std::shared_ptr<void>> copies;
  for (const Message& message : messages) {
    if (!message.is_sent) receives.push_back({message.data, message.peer});
  }
  for (Message message : messages) {
    if (!message.is_sent) continue;
    // NCCL leaves the result of this open, but programs do it, and its own tests too.
    if (std::ranges::any_of(receives,
                            [&](const Receive& receive) { return overlap(receive.data, message.data); }))
      message.data.data =
          copies.emplace_back(copy_of(use->device(), message.data.data, message.data.bytes(), stream)).get();
    sends.push_back({message.data, message.peer});
  }
  use->group().send_receive(sends, receives, use->has_streams() ? std::optional(stream) : std::nullopt);
  for (void* other : others) follow(use->device(), {other}, stream);
}

Batch* Batch::current() { return threads_batch; }

void Batch::start() {
  if (threads_batch == nullptr) threads_batch = new Batch;
  ++threads_batch->depth_;
}

Result Batch::end() {
  if (threads_batch == nullptr)
    throw Refusal(Result::invalid_usage, "no group has been started on this thread");
  if (--threads_batch->depth_ != 0) return Result::success;
  const std::unique_ptr<Batch> batch(std::exchange(threads_batch, nullptr));
  if (batch->error_) std::rethrow_exception(batch->error_);
  batch->run();
  return batch->is_joining_ ? Result::in_progress : Result::success;
}

Batch::Share& Batch::share_of(Comm comm) {
  const auto found = std::ranges::find(shares_, comm, &Share::comm);
  return found != shares_.end() ? *found : shares_.emplace_back(Share{comm});
}

void Batch::side_by_side(const std::function<void(Share&)>& action) {
  if (shares_.size() == 1) return action(shares_.front());
  std::vector<std::future<void>> threads;
  threads.reserve(shares_.size());
  for (Share& share : shares_) threads.push_back(std::async(std::launch::async, action, std::ref(share)));
  for (std::future<void>& thread : threads) thread.get();
}

void Batch::run() {
  // This also refuses a bad call before any has run.
  bool blocks = false;
  std::size_t most_calls = 0;
  for (const Share& share : shares_) {
    const Communicator::Use use(share.comm);
    blocks = blocks || !share.meetings.empty() || !use->has_streams();
    for (const CollectiveCall& call : share.collectives) blocks = !use->group().is_prepared(call) || blocks;
    check_together(use->rank(), share.messages);
    most_calls = std::max(most_calls, share.collectives.size());
  }
  if (blocks) {
    side_by_side([](Share& share) {
      for (const std::function<void()>& meeting : share.meetings) meeting();
      const Communicator::Use use(share.comm);
      for (const CollectiveCall& call : share.collectives)
        use->has_streams() ? use->group().prepare(call) : use->group().run(call);
      if (use->has_streams()) return;
      move_messages(share.comm, share.messages);
      share = {share.comm};
    });
  }
  // In turns, since a stream that is full blocks until the other ranks have caught up.
  for (std::size_t i = 0; i < most_calls; ++i) {
    for (const Share& share : shares_) {
      if (i < share.collectives.size()) Communicator::Use(share.comm)->group().run(share.collectives[i]);
    }
  }
  for (const Share& share : shares_) move_messages(share.comm, share.messages);
  for (const std::function<void()>& ending : endings_) {
    try {
      ending();
    } catch (...) {
      spoil(std::current_exception());
    }
  }
  if (error_) std::rethrow_exception(error_);
}

Result ncclGroupStart() { return guarded(__func__, Batch::start); }
Result ncclGroupEnd() { return guarded(__func__, Batch::end); }

}  // namespace peerloom::nccl
