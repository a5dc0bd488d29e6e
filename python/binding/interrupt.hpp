#pragma once

#include "binding.hpp"
#include "peerloom/group.hpp"

namespace peerloom::python {

/// While this lives on the main thread, Ctrl-C aborts the group, which ends its waits on the host and on the
/// device. Python then raises KeyboardInterrupt as usual. It is made and dropped with the GIL held.
///
/// A wait that ends by itself within a moment is left alone, and so is the first Ctrl-C in a program that has
/// a handler of its own.
class Interruptible {
 public:
  /// A call that looks for signals itself is aborted only by a second one.
  enum class Patience : std::uint8_t { none, once };

  Interruptible(Group& group, Patience patience);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// Call it once, when the module is loaded.
  static void set_up();

 private:
  bool active_;
};

}  // namespace peerloom::python
