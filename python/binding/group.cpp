#include "group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "array.hpp"

namespace peerloom::python {
namespace {

/// In the order of their making.
std::vector<HeldGroup*>& open_groups() {
  static auto& all = *new std::vector<HeldGroup*>;
  return all;
}

std::uint64_t new_family() {
  static std::uint64_t last = 0;
  return ++last;
}

Array allocate(HeldGroup& self, nb::handle shape, nb::handle dtype, bool channels_last) {
  Array array{blank_tensor(shape, dtype, channels_last), self.device()};
  const std::size_t bytes = bytes_of(array.tensor);
  array.window = self.wait([&](Group& group) { return group.allocate_bytes(bytes); });
  array.tensor.data = array.window->local();
  return array;
}

Array rendezvous(HeldGroup& self, nb::handle object) {
  Operands operands("rendezvous", self.device(), nb::none());
  const View view = operands.view("the array", object, Access::write, Arithmetic::any);
  Array array{operands.tensor("the array", object, Access::write), self.device()};
  array.window = self.wait([&](Group& group) { return group.rendezvous(view.data, view.bytes()); });
  return array;
}

void copy(HeldGroup& self, nb::handle to, nb::handle from, nb::handle stream) {
  Operands operands("copy", self.device(), stream);
  const auto views = operands.for_copy(to, from);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.copy(views.first, views.second, chosen);
  });
}

HeldGroup* split(HeldGroup& self, std::optional<int> color, int key) {
  std::optional<Group> part = self.wait([&](Group& group) { return group.split(color.value_or(-1), key); });
  return part ? new HeldGroup(std::move(*part), &self) : nullptr;
}

HeldGroup* shrink(HeldGroup& self, const std::vector<int>& excluded) {
  return new HeldGroup(self.wait([&](Group& group) { return group.shrink(excluded); }), &self);
}

nb::object status(HeldGroup& self) {
  try {
    self.group().status().check();
  } catch (const GroupFailure& failure) {
    return exception_for(failure);
  }
  return nb::none();
}

void leave_block(HeldGroup& self, nb::handle /*type*/, nb::handle error, nb::handle /*traceback*/) {
  if (error.is_none() || !self.is_open()) return self.close();
  // The peers hear why, and the exception under way is not replaced.
  if (PyErr_GivenExceptionMatches(error.ptr(), PyExc_SystemExit) == 0)
    self.group().abort(nb::repr(error).c_str());
  try {
    self.close();
  } catch (const GroupFailure&) {  // NOLINT(bugprone-empty-catch): it is the abort
  }
}

void bind_state(nb::class_<HeldGroup>& type) {
  type.def_prop_ro("rank", [](HeldGroup& self) { return self.group().rank(); })
      .def_prop_ro("size", [](HeldGroup& self) { return self.group().size(); })
      .def_prop_ro("device", [](HeldGroup& self) { return self.device(); })
      .def_prop_ro(
          "stream",
          [](HeldGroup& self) { return reinterpret_cast<std::uintptr_t>(self.group().stream().native); },
          "The address of a stream that the group owns.")
      .def(
          "host", [](HeldGroup& self, int rank) { return self.group().host(rank); }, "rank"_a,
          "The host that a rank is on, numbered from 0.")
      .def_prop_rw(
          "timeout", [](HeldGroup& self) { return self.group().timeout().count(); },
          [](HeldGroup& self, nb::handle time) { self.group().set_timeout(seconds_of("timeout", time)); },
          "How many seconds any wait of this rank may last. It may be set to a `timedelta` too.")
      .def("split", split, "color"_a.none(), "key"_a = 0,
           nb::sig("def split(self, color: int | None, key: int = 0) -> Group | None"),
           "Collective. Ranks with the same colour form a group, ordered by key and then by rank.\n\n"
           "A rank whose colour is None or negative joins none.")
      .def("shrink", shrink, "excluded"_a = nb::tuple(),
           "Collective among the ranks that live, have not closed the group and are not `excluded`, even "
           "after a failure.\n\nThey form a new group, in their order.")
      .def(
          "synchronize", [](HeldGroup& self, nb::handle stream) { self.synchronize(stream_of(stream)); },
          "stream"_a = nb::none(),
          "Waits for this rank's enqueued calls, and for all else on `stream`. Raises if the group has "
          "failed.")
      .def("status", status, nb::sig("def status(self) -> peerloom._errors.GroupFailure | None"),
           "The group's failure, or None while all is well. Any thread may ask.")
      .def(
          "abort", [](HeldGroup& self, std::string_view reason) { self.group().abort(reason); }, "reason"_a,
          "Fails the group on all ranks, which ends their waits. Any thread may call it.")
      .def("close", &HeldGroup::close,
           "Waits for enqueued calls, leaves the group, and raises a failure that no call has raised yet.")
      .def("__enter__", [](nb::handle_t<HeldGroup> self) { return self; })
      .def("__exit__", leave_block, "type"_a.none(), "error"_a.none(), "traceback"_a.none(),
           "Closes the group. An exception aborts it first.")
      .def("__repr__", [](HeldGroup& self) {
        if (!self.is_open()) return std::string("<Group, closed>");
        return fmt::format("<Group, rank {} of {} on {}:{}>", self.group().rank(), self.group().size(),
                           name_of(self.device().backend()), self.device().index());
      });
}

}  // namespace

HeldGroup::HeldGroup(Group group, const HeldGroup* parent)
    : group_(std::move(group)),
      device_(group_.device()),
      family_(parent != nullptr ? parent->family_ : new_family()) {
  open_groups().push_back(this);
}

HeldGroup::~HeldGroup() {
  if (!open_) return;
  std::erase(open_groups(), this);
  const nb::gil_scoped_release unlocked;
  const Group closing = std::move(group_);
}

HeldGroup::Turn::Turn(HeldGroup& held) : held_(held) {
  if (held.busy_)
    throw InvalidArgument("another call of this group is under way: give each thread a group of its own");
  held.busy_ = true;
}

bool HeldGroup::shares_device() const {
  return device_.backend() == Backend::cuda &&
         std::ranges::any_of(open_groups(), [&](const HeldGroup* other) {
           return other->family_ != family_ && other->device_ == device_;
         });
}

void HeldGroup::hold(Operands& operands, Stream stream) {
  bool swept = busy_;
  operands.each_at_risk(stream, [&](nb::handle array) {
    if (in_flight_.contains(array.ptr())) return;
    if (!std::exchange(swept, true) && group_.idle())
      std::erase_if(in_flight_, [](const auto& entry) { return Py_REFCNT(entry.first) == 1; });
    in_flight_.emplace(array.ptr(), nb::borrow(array));
  });
}

void HeldGroup::synchronize(std::optional<Stream> stream) {
  wait([&](Group& group) { stream ? group.synchronize(*stream) : group.synchronize(); });
  in_flight_.clear();
}

void HeldGroup::close() {
  if (!open_) return;
  if (!group_.idle() && group_.status().ok()) synchronize({});
  const Turn turn(*this);
  open_ = false;
  std::erase(open_groups(), this);
  Group closing = std::move(group_);
  const auto held = std::move(in_flight_);
  const nb::gil_scoped_release unlocked;
  closing.close();
}

void HeldGroup::close_all() {
  while (!open_groups().empty()) {
    HeldGroup* const last = open_groups().back();
    open_groups().pop_back();
    const nb::object held = nb::find(last);
    try {
      if (last->busy_) last->group_.abort("its program ended during a call");
      // A daemon thread that returned from its call any later would take the process down.
      for (int tries = 0; last->busy_ && tries < 2000; ++tries) {
        const nb::gil_scoped_release unlocked;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      last->close();
    } catch (const Error& error) {
      std::fprintf(stderr, "peerloom: %s\n", error.what());
    }
  }
}

void bind_groups(nb::module_& module) {
  Interruptible::set_up();
  nb::class_<HeldGroup> type(
      module, "Group", nb::is_weak_referenceable(),
      "One rank's end of a group of 1 to 64 ranks. `init` and `spawn` make one.\n\n"
      "All ranks make the collective calls in the same order, and one thread at a time uses a group.\n"
      "A call on GPU arrays of PyTorch or CuPy is enqueued on that library's current stream. Any other\n"
      "returns when it is done, unless it is given a `stream`.");
  bind_state(type);
  type.def("empty", allocate, "shape"_a, "dtype"_a = "float32", nb::kw_only(), "channels_last"_a = false,
           "Collective. Allocates a symmetric array, which starts as zeros.")
      .def("rendezvous", rendezvous, "array"_a,
           "Collective. Makes any contiguous part of Peerloom's memory, or of a SHMEM heap, symmetric in "
           "this group.")
      .def("copy", copy, "to"_a, "source"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Copies between the host and this rank's device, either way, or within either.");
  bind_collectives(type);
  bind_fused(type);
  bind_one_sided(type);
  bind_messages(type);
  bind_group_kernels(type);

  module.def("_join", join, "id"_a.none(), "store"_a.none(), "rank"_a, "size"_a, "options"_a,
             nb::sig("def _join(id: bytes | None, store: object, rank: int, size: int, options: dict[str, "
                     "object]) -> Group"));
  module.def(
      "create_id",
      [](bool for_hosts) {
        const Id id = for_hosts ? Id::create_for_hosts() : Id::create();
        return nb::bytes(id.bytes.data(), id.bytes.size());
      },
      nb::kw_only(), "for_hosts"_a = false,
      "128 bytes that name a group to be, for `init(id=...)`. They hold the job's secret.\n\n"
      "For a group that may span hosts, call it on rank 0's host with `for_hosts`.");
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&HeldGroup::close_all));
}

}  // namespace peerloom::python
