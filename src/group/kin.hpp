#pragma once

#include <memory>

#include "group/board.hpp"

namespace peerloom::group {

class Member;

/// The groups that one thread has joined. A rank that keeps one of them waiting is often waiting in another.
class Kin {
 public:
  /// Adds `member` to the calling thread's, for as long as this lives.
  explicit Kin(const Member& member);
  Kin(const Kin&) = delete;
  Kin& operator=(const Kin&) = delete;
  ~Kin();

  /// A wait in one of the others, for those of its ranks that `member`'s group has too. Any thread may ask.
  Stall stall_elsewhere() const;

 private:
  struct Members;

  const Member& member_;
  std::shared_ptr<Members> members_;
};

}  // namespace peerloom::group
