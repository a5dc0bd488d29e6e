#pragma once

#include "group/board.hpp"

namespace peerloom::group {

class Member;

/// A rank's other groups: those of this process in which it has the same number in the job, or that the same
/// thread joined. A rank that keeps one of them waiting is often waiting in another.
class Kin {
 public:
  /// Makes `member` known to the others, for as long as this lives.
  explicit Kin(const Member& member);
  Kin(const Kin&) = delete;
  Kin& operator=(const Kin&) = delete;
  ~Kin();

  /// A wait in one of the others, for those of its ranks that `member`'s group has too. Any thread may ask.
  Stall stall_elsewhere() const;

 private:
  struct Register;

  const Member& member_;
  int thread_;
  Register& register_;
};

}  // namespace peerloom::group
