// Calls that involve two ranks: one-sided ones, and messages.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "group.hpp"

namespace peerloom::python {
namespace {

using Messages = std::vector<std::pair<nb::object, int>>;

std::uint64_t* word_of(std::string_view call, Operands& operands, nb::handle word) {
  const View view = operands.view("the signal word", word, Access::write, Arithmetic::any);
  if (view.count != 1 || (view.type != DataType::uint64 && view.type != DataType::int64)) {
    refuse(call, fmt::format("the signal word must be one element of uint64 or int64, not {} of {}",
                             view.count, name_of(view.type)));
  }
  return static_cast<std::uint64_t*>(view.data);
}

std::pair<ConstView, View> ends_of(Operands& operands, nb::handle to, nb::handle from) {
  return operands.input_and_output(from, to, Arithmetic::none, "the source", "the destination");
}

void put(HeldGroup& self, nb::handle to, nb::handle from, int peer, nb::handle stream) {
  Operands operands("put", self.device(), stream);
  const auto ends = ends_of(operands, to, from);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.put(ends.second, ends.first, peer, chosen);
  });
}

void get(HeldGroup& self, nb::handle to, nb::handle from, int peer, nb::handle stream) {
  Operands operands("get", self.device(), stream);
  const auto ends = ends_of(operands, to, from);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.get(ends.second, ends.first, peer, chosen);
  });
}

void signal(HeldGroup& self, nb::handle word, std::uint64_t value, int peer, std::string_view op,
            nb::handle stream) {
  Operands operands("signal", self.device(), stream);
  std::uint64_t* const at = word_of("signal", operands, word);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.signal(at, parse<Signal>("op", op), value, peer, chosen);
  });
}

void put_signal(HeldGroup& self, nb::handle to, nb::handle from, nb::handle word, std::uint64_t value,
                int peer, std::string_view op, nb::handle stream) {
  Operands operands("put_signal", self.device(), stream);
  const auto ends = ends_of(operands, to, from);
  std::uint64_t* const at = word_of("put_signal", operands, word);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.put_signal(ends.second, ends.first, at, parse<Signal>("op", op), value, peer, chosen);
  });
}

void wait_signal(HeldGroup& self, nb::handle word, std::string_view compare, std::uint64_t value,
                 nb::handle stream) {
  Operands operands("wait_signal", self.device(), stream);
  const std::uint64_t* const at = word_of("wait_signal", operands, word);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.wait_signal(at, parse<Compare>("compare", compare), value, chosen);
  });
}

void send(HeldGroup& self, nb::handle array, int peer, nb::handle stream) {
  Operands operands("send", self.device(), stream);
  const View data = operands.view("the array", array, Access::read);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) { group.send(data, peer, chosen); });
}

void receive(HeldGroup& self, nb::handle array, int peer, nb::handle stream) {
  Operands operands("receive", self.device(), stream);
  const View room = operands.view("the array", array, Access::write);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) { group.receive(room, peer, chosen); });
}

void send_receive(HeldGroup& self, const Messages& sends, const Messages& receives, nb::handle stream) {
  Operands operands("send_receive", self.device(), stream);
  std::vector<Send> outgoing;
  std::vector<Receive> incoming;
  for (const auto& [array, peer] : sends)
    outgoing.push_back({operands.view("an array to send", array, Access::read), peer});
  for (const auto& [array, peer] : receives)
    incoming.push_back({operands.view("an array to receive in", array, Access::write), peer});
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.send_receive(outgoing, incoming, chosen);
  });
}

}  // namespace

void bind_one_sided(nb::class_<HeldGroup>& type) {
  type.def("put", put, "to"_a, "source"_a, "peer"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Copies `source` to the peer's copy of the symmetric array `to`.")
      .def("get", get, "to"_a, "source"_a, "peer"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Copies the peer's copy of the symmetric array `source` to `to`.")
      .def("signal", signal, "word"_a, "value"_a, "peer"_a, nb::kw_only(), "op"_a = "set",
           "stream"_a = nb::none(),
           "Sets the peer's copy of a symmetric uint64, or with `op='add'` adds to it.\n\n"
           "A rank that sees the update also sees what this rank wrote before it.")
      .def("put_signal", put_signal, "to"_a, "source"_a, "word"_a, "value"_a, "peer"_a, nb::kw_only(),
           "op"_a = "set", "stream"_a = nb::none(), "`put`, then `signal`.")
      .def("wait_signal", wait_signal, "word"_a, "compare"_a, "value"_a, nb::kw_only(),
           "stream"_a = nb::none(),
           "Waits until this rank's own word compares so with `value`: '==', '!=', '>', '>=', '<' or '<='.");
}

void bind_messages(nb::class_<HeldGroup>& type) {
  type.def("send", send, "array"_a, "peer"_a, nb::kw_only(), "stream"_a = nb::none(),
           "May wait for the peer to receive, so two ranks that both send first need `send_receive`.")
      .def("receive", receive, "array"_a, "peer"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Takes the peer's next message, which must have the array's count and type.")
      .def("send_receive", send_receive, "sends"_a, "receives"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Moves all the messages at once. Each is a pair of an array and a peer.");
}

}  // namespace peerloom::python
