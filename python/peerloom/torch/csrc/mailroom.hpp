#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "host_work.hpp"
#include "mailboxes.hpp"

namespace peerloom::adapter {

/// Messages of CPU tensors, as Gloo has them: matched by tag, from any source if need be, and waiting neither
/// for each other nor for collective calls. A thread moves them while nobody waits for one.
class Mailroom final : public Driver, public std::enable_shared_from_this<Mailroom> {
 public:
  static constexpr int any_source = -1;

  /// Collective, with a group of its own.
  explicit Mailroom(Group group);

  c10::intrusive_ptr<HostWork> send(const at::Tensor& tensor, int peer, int tag);
  c10::intrusive_ptr<HostWork> receive(const at::Tensor& tensor, int peer, int tag);
  void set_timeout(std::chrono::milliseconds timeout);
  bool has_failed();

  void help(HostWork& work, Clock::time_point deadline) override;
  void abort(std::string_view reason) override;
  void close() noexcept override;

 private:
  struct Message {
    int peer = 0;
    Mailboxes::Label label{};
    /// Null if the message has come before its receive.
    c10::intrusive_ptr<HostWork> work{};
    /// Of a receive: the caller's, for which `data` may stand in.
    at::Tensor tensor{};
    at::Tensor data{};
    std::span<std::byte> rest{};
  };
  using Messages = std::list<Message>;

  c10::intrusive_ptr<HostWork> post(Messages& list, Message message);
  /// One round over all messages. Says whether any moved.
  bool advance(std::unique_lock<std::mutex>& lock);
  bool advance_sends();
  bool advance_receives(int peer);
  void match_early_messages();
  void check_match(const Message& receive, int peer, const Mailboxes::Label& label);
  void check_peers();
  void finish(Messages& list, Messages::iterator message);
  void fail_all(const std::exception_ptr& error);
  void report_finished(std::unique_lock<std::mutex>& lock);
  bool has_work() const;
  /// Until `done()`, or the deadline. It sleeps between rounds once nothing has moved for `spin`.
  void drive(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, Clock::duration spin,
             const std::function<bool()>& done);
  void serve();
  [[noreturn]] void fail(const std::string& reason);

  Group group_;
  int rank_;
  Mailboxes boxes_;
  std::mutex mutex_;
  std::condition_variable posted_;
  /// In the order of posting, or of arrival.
  Messages sends_;
  Messages receives_;
  Messages early_;
  /// By peer: the message that it is partway through, if any.
  std::vector<Messages> arriving_;
  Messages finished_;
  int helpers_ = 0;
  bool worker_is_idle_ = false;
  bool closed_ = false;
  std::thread worker_;
};

}  // namespace peerloom::adapter
