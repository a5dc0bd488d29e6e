#pragma once

#include <unordered_map>

#include "interrupt.hpp"
#include "operand.hpp"
#include "peerloom/group.hpp"

namespace peerloom::python {

/// A group as Python holds it. The GIL guards all of it but the calls, which `wait` and `run` make without.
class HeldGroup {
 public:
  /// A rank's first group has no `parent`.
  explicit HeldGroup(Group group, const HeldGroup* parent = nullptr);
  HeldGroup(const HeldGroup&) = delete;
  HeldGroup& operator=(const HeldGroup&) = delete;
  ~HeldGroup();

  /// For what neither blocks nor minds other threads.
  Group& group() { return group_; }
  const Device& device() const { return device_; }
  bool is_open() const { return open_; }

  /// Calls `call(group)` without the GIL, in a way that Ctrl-C ends.
  template <class Call>
  auto wait(const Call& call, Interruptible::Patience patience = Interruptible::Patience::none) {
    const Turn turn(*this);
    try {
      const Interruptible interruptible(group_, patience);
      const nb::gil_scoped_release unlocked;
      return call(group_);
    } catch (const GroupFailure&) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      throw;
    }
  }

  /// The same with `call(group, stream)`, for the stream that the operands come to.
  template <class Call>
  void run(Operands& operands, const Call& call) {
    const std::optional<Stream> stream = operands.stream(shares_device());
    if (stream) hold(operands, *stream);
    wait([&](Group& group) { call(group, stream); });
  }

  void synchronize(std::optional<Stream> stream);
  void close();
  /// For the end of the program, at which a rank with an open group would count as dead.
  static void close_all();

 private:
  class Turn {
   public:
    explicit Turn(HeldGroup& held);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { held_.busy_ = false; }

   private:
    HeldGroup& held_;
  };

  /// Whether other ranks of this process are on its device.
  bool shares_device() const;
  void hold(Operands& operands, Stream stream);

  Group group_;
  Device device_;
  /// A number that one rank's groups share, whichever of them are still open.
  std::uint64_t family_;
  bool open_ = true;
  bool busy_ = false;
  /// The arrays that enqueued calls may still be using.
  std::unordered_map<PyObject*, nb::object> in_flight_;
};

/// `id` and `store` are None, or the one to join by.
HeldGroup* join(nb::handle id, nb::handle store, int rank, int size, const nb::dict& keywords);

void bind_collectives(nb::class_<HeldGroup>& type);
void bind_fused(nb::class_<HeldGroup>& type);
void bind_one_sided(nb::class_<HeldGroup>& type);
void bind_messages(nb::class_<HeldGroup>& type);
void bind_group_kernels(nb::class_<HeldGroup>& type);

}  // namespace peerloom::python
