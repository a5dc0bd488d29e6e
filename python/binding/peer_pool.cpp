#include "peerloom/peer_pool.hpp"

#include "array.hpp"
#include "group.hpp"

namespace peerloom::python {
namespace {

struct HeldPool {
  PeerPool pool;
  Device device;
};

PeerPool::Part part_of(bool dynamic) {
  return dynamic ? PeerPool::Part::dynamic_part : PeerPool::Part::static_part;
}

Array allocate(HeldPool& self, nb::handle shape, nb::handle dtype, bool dynamic, bool channels_last,
               const std::optional<std::vector<std::int64_t>>& strides) {
  if (strides && channels_last) refuse("empty", "give either strides or channels_last");
  const Tensor blank = blank_tensor(shape, dtype, channels_last);
  const PeerTensor made = self.pool.allocate(part_of(dynamic), blank.type, blank.shape,
                                             strides ? Dimensions(*strides) : blank.strides);
  const auto offset =
      static_cast<std::byte*>(made.local().data) - static_cast<std::byte*>(made.window().local());
  return {made.local(), self.device, made.window(), static_cast<std::size_t>(offset)};
}

}  // namespace

void bind_peer_pools(nb::module_& module) {
  nb::class_<HeldPool>(module, "PeerPool",
                       "Hands out symmetric arrays with no word to the peers: ranks that make the same calls "
                       "get the same places.")
      .def(
          "__init__",
          [](HeldPool* self, HeldGroup& group, std::size_t static_bytes, std::size_t dynamic_bytes) {
            new (self)
                HeldPool{group.wait([&](Group& own) { return PeerPool(own, static_bytes, dynamic_bytes); }),
                         group.device()};
          },
          "group"_a, "static_bytes"_a, "dynamic_bytes"_a = 0, "Collective. The memory starts as zeros.")
      .def("empty", allocate, "shape"_a, "dtype"_a = "float32", nb::kw_only(), "dynamic"_a = false,
           "channels_last"_a = false, "strides"_a = nb::none(),
           "An array that is aligned to 256 bytes. Raises `OutOfMemory` if its part has too little left.")
      .def(
          "reset", [](HeldPool& self) { self.pool.reset(); },
          "Rewinds the dynamic part. It neither clears the memory nor waits for those who use it.")
      .def(
          "capacity", [](const HeldPool& self, bool dynamic) { return self.pool.capacity(part_of(dynamic)); },
          nb::kw_only(), "dynamic"_a = false, "Of the static or the dynamic part, in bytes.")
      .def(
          "used", [](const HeldPool& self, bool dynamic) { return self.pool.used(part_of(dynamic)); },
          nb::kw_only(), "dynamic"_a = false, "Of the static or the dynamic part, in bytes.");
}

}  // namespace peerloom::python
