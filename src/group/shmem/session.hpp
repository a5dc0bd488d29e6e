#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "backend/device.hpp"
#include "group/member.hpp"
#include "group/shmem/api.hpp"

namespace peerloom::group::shmem {

/// This process as a PE. It lasts until the process exits: windows outlive their groups, and most libraries
/// cannot be started twice.
///
/// A library's collective calls neither time out nor notice a mismatch. So none is made until all PEs have
/// met in a group, each holding its session's turn, and agreed that they can go on.
class Session {
 public:
  /// Throws `Unavailable` if the library cannot be loaded.
  static Session& of(Heap heap);

  const Api& api() const { return api_; }

  /// Collective. Until the result is dropped, no other group of any of these processes has the turn, so PEs
  /// make the library's calls in one order even if several threads each allocate in a group.
  [[nodiscard]] std::shared_ptr<void> take_turn(Member& member, const Call& call);

  /// Collective, in a turn. Starts the library unless the program has, and then finalises it at exit.
  void start(Member& member, backend::Device& device);

  /// In a turn, after a meeting. Makes collective calls of the library's. `calls` may outlast this function.
  void run(Member& member, const backend::Device& device, std::function<void()> calls);

  /// Throws unless the library can be called.
  void check_running() const;

 private:
  explicit Session(Api api) : api_(std::move(api)) {}

  Phase phase() const;
  void check_device(const backend::Device& device) const;
  void start_library(Member& member, backend::Device& device);
  void finish(int exit_status) noexcept;

  Api api_;
  Birthplace birthplace_;
  std::atomic<bool> taken_ = false;
  /// A group failed in the middle of a collective call, which a thread may still be in.
  std::atomic<bool> stuck_ = false;
  /// The device of the first group, once the library is known to run. -1 until then.
  std::atomic<int> device_ = -1;
  /// Where Peerloom started the library: a group of all PEs, in which they meet at exit.
  Settings settings_;
  std::optional<Member> everyone_;
};

}  // namespace peerloom::group::shmem
