#include "mailroom.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "peerloom/detail/own_wait.hpp"
#include "tensors.hpp"

namespace peerloom::adapter {
namespace {

using namespace std::chrono_literals;

Mailboxes::Label label_of(const at::Tensor& tensor, int tag) {
  return {tag, tensor.nbytes(), static_cast<std::int64_t>(tensor.scalar_type())};
}
std::span<std::byte> bytes_of(const at::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

std::string describe(const Mailboxes::Label& label) {
  const auto type = static_cast<at::ScalarType>(label.type);
  return c10::str(label.bytes / c10::elementSize(type), " elements of ", type, " with tag ", label.tag);
}

}  // namespace

Mailroom::Mailroom(Group group)
    : group_(std::move(group)), rank_(group_.rank()), boxes_(group_), arriving_(group_.size()) {}

c10::intrusive_ptr<HostWork> Mailroom::send(const at::Tensor& tensor, int peer, int tag) {
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  auto work = c10::make_intrusive<HostWork>(rank_, c10d::OpType::SEND, "peerloom:send", Tensors{tensor},
                                            weak_from_this());
  return post(sends_, {peer, label_of(tensor, tag), work, {}, packed(tensor)});
}

c10::intrusive_ptr<HostWork> Mailroom::receive(const at::Tensor& tensor, int peer, int tag) {
  const bool any = peer == any_source;
  auto work = c10::make_intrusive<HostWork>(rank_, any ? c10d::OpType::RECVANYSOURCE : c10d::OpType::RECV,
                                            any ? "peerloom:recvAnySource" : "peerloom:recv", Tensors{tensor},
                                            weak_from_this());
  return post(receives_, {peer, label_of(tensor, tag), work, tensor, packed_room(tensor)});
}

c10::intrusive_ptr<HostWork> Mailroom::post(Messages& list, Message message) {
  message.rest = bytes_of(message.data);
  std::unique_lock lock(mutex_);
  TORCH_CHECK_WITH(DistBackendError, !closed_, "peerloom: the process group has been destroyed");
  c10::intrusive_ptr<HostWork> work = list.emplace_back(std::move(message)).work;
  advance(lock);
  if (has_work() && !worker_.joinable())
    worker_ = std::thread([self = shared_from_this()] { self->serve(); });
  if (has_work() && worker_is_idle_) posted_.notify_one();
  return work;
}

void Mailroom::fail(const std::string& reason) {
  group_.abort(reason);
  group_.status().check();
  throw Aborted(reason);
}

void Mailroom::finish(Messages& list, Messages::iterator message) {
  if (message->tensor.defined()) {
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    write_back(message->tensor, message->data);
    message->work->set_source(message->peer);
  }
  message->work->settle(nullptr);
  finished_.splice(finished_.end(), list, message);
}

bool Mailroom::advance_sends() {
  bool moved = false;
  std::uint64_t served = 0;
  for (auto next = sends_.begin(); next != sends_.end();) {
    const auto message = next++;
    if ((served >> message->peer & 1) != 0) continue;
    std::span<const std::byte> rest = message->rest;
    const bool sent = boxes_.send(message->peer, message->label, rest);
    message->rest = message->rest.last(rest.size());
    moved = moved || sent;
    if (sent && rest.empty()) {
      finish(sends_, message);
    } else {
      served |= std::uint64_t{1} << message->peer;
    }
  }
  return moved;
}

void Mailroom::check_match(const Message& receive, int peer, const Mailboxes::Label& label) {
  if (label.bytes != receive.label.bytes || label.type != receive.label.type)
    fail(c10::str("ranks disagree: rank ", peer, " sent ", describe(label), ", but rank ", rank_,
                  " receives ", describe(receive.label)));
}

bool Mailroom::advance_receives(int peer) {
  const Mailboxes::Label* const label = boxes_.peek(peer);
  if (label == nullptr) return false;
  Messages& arriving = arriving_[peer];
  if (arriving.empty()) {
    const auto from_peer = [&](const Message& receive) {
      return receive.peer == peer || receive.peer == any_source;
    };
    if (std::ranges::none_of(receives_, from_peer)) return false;
    const auto receive = std::ranges::find_if(receives_, [&](const Message& posted) {
      return from_peer(posted) && posted.label.tag == label->tag;
    });
    if (receive != receives_.end()) {
      check_match(*receive, peer, *label);
      receive->peer = peer;
      arriving.splice(arriving.end(), receives_, receive);
    } else {
      // The one that is wanted may be behind it.
      const at::Tensor data = at::empty({static_cast<std::int64_t>(label->bytes)}, at::kByte);
      arriving.push_back({.peer = peer, .label = *label, .data = data, .rest = bytes_of(data)});
    }
  }
  Message& message = arriving.front();
  boxes_.receive(peer, message.rest);
  if (message.rest.empty())
    message.work ? finish(arriving, arriving.begin()) : early_.splice(early_.end(), arriving);
  return true;
}

void Mailroom::match_early_messages() {
  for (auto next = receives_.begin(); next != receives_.end() && !early_.empty();) {
    const auto receive = next++;
    const auto early = std::ranges::find_if(early_, [&](const Message& message) {
      return message.label.tag == receive->label.tag &&
             (receive->peer == message.peer || receive->peer == any_source);
    });
    if (early == early_.end()) continue;
    check_match(*receive, early->peer, early->label);
    std::ranges::copy(bytes_of(early->data), receive->rest.begin());
    receive->peer = early->peer;
    early_.erase(early);
    finish(receives_, receive);
  }
}

void Mailroom::check_peers() {
  // In this order: a rank that has left has sent all that it ever will.
  const auto is_gone = [&](int peer) { return boxes_.has_left(peer) && boxes_.peek(peer) == nullptr; };
  std::optional<detail::OwnWait> shown;
  const auto check = [&](const Message& message, bool sends) {
    if (!message.work) return;
    const auto whom = [&] {
      return message.peer == any_source ? "any rank" : c10::str("rank ", message.peer);
    };
    const auto what = [&] { return c10::str(sends ? " to receive " : " to send ", describe(message.label)); };
    if (message.peer != any_source && (sends ? boxes_.has_left(message.peer) : is_gone(message.peer)))
      fail(c10::str(whom(), " has left the process group, but rank ", rank_, " needs it", what()));
    const auto since = message.work->awaited_since();
    if (!since) return;
    shown = {sends, view_of(message.data), message.peer};
    if (Clock::now() - *since > group_.timeout()) {
      detail::time_out(group_, *shown,
                       c10::str("timed out: rank ", rank_, " waited ", group_.timeout().count(), " s for ",
                                whom(), what()));
    }
  };
  for (const Message& message : sends_) check(message, true);
  for (const Message& message : receives_) check(message, false);
  for (const Messages& list : arriving_) {
    if (!list.empty()) check(list.front(), false);
  }
  detail::show_wait(group_, shown);
}

void Mailroom::fail_all(const std::exception_ptr& error) {
  for (Messages& list : arriving_) receives_.splice(receives_.end(), list);
  receives_.splice(receives_.end(), sends_);
  receives_.remove_if([](const Message& message) { return !message.work; });
  for (const Message& message : receives_) message.work->settle(error);
  finished_.splice(finished_.end(), receives_);
}

bool Mailroom::advance(std::unique_lock<std::mutex>& lock) {
  if (!has_work()) return false;
  bool moved = false;
  try {
    group_.status().check();
    // First, so that no message overtakes one that came before its receive.
    match_early_messages();
    moved = advance_sends();
    for (int peer = 0; peer < std::ssize(arriving_); ++peer) moved = advance_receives(peer) || moved;
    moved ? detail::show_wait(group_, std::nullopt) : check_peers();
  } catch (const std::exception& error) {
    detail::show_wait(group_, std::nullopt);
    group_.abort(error.what());
    fail_all(translated_exception());
  }
  report_finished(lock);
  return moved;
}

void Mailroom::report_finished(std::unique_lock<std::mutex>& lock) {
  if (finished_.empty()) return;
  // Callbacks may need the GIL, and so may dropping a tensor.
  Messages finished = std::exchange(finished_, {});
  lock.unlock();
  for (const Message& message : finished) message.work->run_callbacks();
  finished.clear();
  lock.lock();
}

bool Mailroom::has_work() const {
  return !sends_.empty() || !receives_.empty() || std::ranges::any_of(arriving_, [](const Messages& list) {
    return !list.empty() && list.front().work;
  });
}

void Mailroom::drive(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, Clock::duration spin,
                     const std::function<bool()>& done) {
  for (Clock::time_point moved = Clock::now(), now = moved; now < deadline && !done(); now = Clock::now()) {
    if (advance(lock)) moved = now;
    lock.unlock();
    if (now - moved > spin) {
      std::this_thread::sleep_for(std::min<Clock::duration>((now - moved) / 8, 1ms));
    } else if (now != moved) {
      std::this_thread::yield();
    }
    lock.lock();
  }
}

void Mailroom::help(HostWork& work, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  ++helpers_;
  drive(lock, deadline, 2ms, [&] { return work.isCompleted(); });
  --helpers_;
}

void Mailroom::serve() {
  for (std::unique_lock lock(mutex_); !closed_;) {
    worker_is_idle_ = !has_work();
    if (worker_is_idle_) posted_.wait(lock);
    worker_is_idle_ = false;
    // Most messages are waited for at once, and this thread would only be in the way.
    posted_.wait_for(lock, 200us);
    drive(lock, Clock::time_point::max(), 50us, [&] { return closed_ || helpers_ != 0 || !has_work(); });
  }
}

void Mailroom::set_timeout(std::chrono::milliseconds timeout) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) group_.set_timeout(timeout);
}

bool Mailroom::has_failed() {
  const std::scoped_lock lock(mutex_);
  return !closed_ && !group_.status().ok();
}

void Mailroom::abort(std::string_view reason) {
  std::unique_lock lock(mutex_);
  if (closed_ && !has_work()) return;
  group_.abort(reason);
  std::ignore = group_.status();  // So that `close` does not report it.
  advance(lock);
}

void Mailroom::close() noexcept {
  std::unique_lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  posted_.notify_one();
  // A send that nobody waits for is still delivered.
  for (const Message& message : sends_) message.work->note_awaited();
  drive(lock, Clock::time_point::max(), 2ms, [&] { return sends_.empty(); });
  try {
    boxes_.leave();
    throw Aborted("the process group was destroyed before this message had come");
  } catch (const Error&) {
    fail_all(translated_exception());
  }
  report_finished(lock);
  Group closing = std::move(group_);
  lock.unlock();
  if (worker_.joinable()) worker_.get_id() == std::this_thread::get_id() ? worker_.detach() : worker_.join();
  close_quietly(closing);
}

}  // namespace peerloom::adapter
