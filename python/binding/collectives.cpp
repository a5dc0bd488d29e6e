#include <fmt/core.h>

#include "group.hpp"
#include "peerloom/plan.hpp"

namespace peerloom::python {
namespace {

using Name = std::optional<std::string_view>;

Reduce op_of(std::string_view name) {
  if (name == "sum") return Reduce::sum;
  if (name == "avg" || name == "mean") return Reduce::average;
  return name == "prod" ? Reduce::product : parse<Reduce>("op", name);
}

Arithmetic arithmetic_of(Reduce op) {
  return op == Reduce::sum || op == Reduce::average ? Arithmetic::sums : Arithmetic::any;
}

Factor factor_of(std::string_view call, Operands& operands, nb::handle factor, DataType type) {
  if (!nb::hasattr(factor, "__dlpack__")) {
    if (std::int64_t whole = 0; PyIndex_Check(factor.ptr()) != 0 && nb::try_cast(factor, whole)) return whole;
    if (double real = 0; nb::try_cast(factor, real)) return real;
    refuse(call, fmt::format("the factor is a number or an array, not {}", nb::inst_name(factor).c_str()));
  }
  const View element = operands.view("the factor", factor, Access::read, Arithmetic::any);
  if (element.count != 1 || element.type != type) {
    refuse(call, fmt::format("the factor must be one element of {}, not {} of {}", name_of(type),
                             element.count, name_of(element.type)));
  }
  return Factor::at(element.data);
}

/// What Python has given for one collective call.
struct Given {
  Collective collective;
  nb::handle input;
  nb::handle output;
  Name algorithm;
  nb::handle stream;
  int root = 0;
  Name op{};
  nb::handle factor = nb::none();
};

void call(HeldGroup& self, const Given& given) {
  const std::string_view name = name_of(given.collective);
  Operands operands(name, self.device(), given.stream);
  CollectiveCall call;
  call.collective = given.collective;
  call.op = op_of(given.op.value_or("sum"));
  call.root = given.root;
  call.options.algorithm = given.algorithm.value_or("");
  std::tie(call.input, call.output) = operands.input_and_output(
      given.input, given.output, given.op ? arithmetic_of(call.op) : Arithmetic::none);
  if (!given.factor.is_none()) call.options.factor = factor_of(name, operands, given.factor, call.input.type);
  self.run(operands, [&](Group& group, std::optional<Stream> stream) {
    call.options.stream = stream;
    group.run(call);
  });
}

nb::handle or_in_place(nb::handle out, nb::handle array) { return out.is_none() ? array : out; }
/// A buffer that only the root needs is not looked at on the others.
nb::handle at_root(HeldGroup& self, int root, nb::handle array) {
  return self.group().rank() == root ? array : nb::none();
}

std::vector<std::size_t> in_units(std::vector<std::size_t> counts, const Operands& operands) {
  for (std::size_t& count : counts) {
    if (__builtin_mul_overflow(count, operands.units(), &count)) count = static_cast<std::size_t>(-1);
  }
  return counts;
}

void all_gather_v(HeldGroup& self, nb::handle array, nb::handle out, const std::vector<std::size_t>& counts,
                  nb::handle stream) {
  Operands operands("all_gather_v", self.device(), stream);
  const auto views = operands.input_and_output(array, out, Arithmetic::none);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.all_gather_v(views.first, views.second, in_units(counts, operands), chosen);
  });
}

void all_to_all_v(HeldGroup& self, nb::handle array, const std::vector<std::size_t>& counts, nb::handle out,
                  const std::vector<std::size_t>& out_counts, nb::handle stream) {
  Operands operands("all_to_all_v", self.device(), stream);
  const auto views = operands.input_and_output(array, out, Arithmetic::none);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.all_to_all_v(views.first, in_units(counts, operands), views.second, in_units(out_counts, operands),
                       chosen);
  });
}

void run_custom(HeldGroup& self, std::string_view algorithm, nb::handle array, std::string_view op,
                nb::handle out, nb::handle stream) {
  Operands operands("run", self.device(), stream);
  const Reduce reduce = op_of(op);
  const auto views = operands.input_and_output(array, or_in_place(out, array), Arithmetic::any);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.run(algorithm, views.first, views.second, reduce, chosen);
  });
}

void bind_reductions(nb::class_<HeldGroup>& type) {
  type.def(
          "all_reduce",
          [](HeldGroup& self, nb::handle array, std::string_view op, nb::handle out, nb::handle factor,
             Name algorithm, nb::handle stream) {
            call(self,
                 {Collective::all_reduce, array, or_in_place(out, array), algorithm, stream, 0, op, factor});
          },
          "array"_a, "op"_a = "sum", nb::kw_only(), "out"_a = nb::none(), "factor"_a = nb::none(),
          "algorithm"_a = nb::none(), "stream"_a = nb::none(),
          "Combines the ranks' arrays, in place or into `out`.\n\n"
          "`op` is 'sum', 'product', 'min', 'max' or 'average'. In a sum, each rank's array may first be\n"
          "multiplied by its `factor`: a number, or an array of one element.")
      .def(
          "reduce_scatter",
          [](HeldGroup& self, nb::handle array, nb::handle out, std::string_view op, nb::handle factor,
             Name algorithm, nb::handle stream) {
            call(self, {Collective::reduce_scatter, array, out, algorithm, stream, 0, op, factor});
          },
          "array"_a, "out"_a, "op"_a = "sum", nb::kw_only(), "factor"_a = nb::none(),
          "algorithm"_a = nb::none(), "stream"_a = nb::none(),
          "As `all_reduce`, but `out` gets only this rank's block of the result.")
      .def(
          "reduce",
          [](HeldGroup& self, nb::handle array, std::string_view op, int root, nb::handle out,
             nb::handle factor, Name algorithm, nb::handle stream) {
            call(self, {Collective::reduce, array, at_root(self, root, or_in_place(out, array)), algorithm,
                        stream, root, op, factor});
          },
          "array"_a, "op"_a = "sum", "root"_a = 0, nb::kw_only(), "out"_a = nb::none(),
          "factor"_a = nb::none(), "algorithm"_a = nb::none(), "stream"_a = nb::none(),
          "As `all_reduce`, but only the root gets the result.");
}

void bind_moves(nb::class_<HeldGroup>& type) {
  type.def(
          "all_gather",
          [](HeldGroup& self, nb::handle array, nb::handle out, Name algorithm, nb::handle stream) {
            call(self, {Collective::all_gather, array, out, algorithm, stream});
          },
          "array"_a, "out"_a, nb::kw_only(), "algorithm"_a = nb::none(), "stream"_a = nb::none(),
          "`out` gets every rank's array, in rank order. The array may be this rank's part of `out`.")
      .def(
          "all_to_all",
          [](HeldGroup& self, nb::handle array, nb::handle out, Name algorithm, nb::handle stream) {
            call(self, {Collective::all_to_all, array, or_in_place(out, array), algorithm, stream});
          },
          "array"_a, nb::kw_only(), "out"_a = nb::none(), "algorithm"_a = nb::none(), "stream"_a = nb::none(),
          "Block r of the array goes to rank r, in place or into `out`.")
      .def(
          "broadcast",
          [](HeldGroup& self, nb::handle array, int root, nb::handle out, Name algorithm, nb::handle stream) {
            call(self, {Collective::broadcast, at_root(self, root, array), or_in_place(out, array), algorithm,
                        stream, root});
          },
          "array"_a.none(), "root"_a = 0, nb::kw_only(), "out"_a = nb::none(), "algorithm"_a = nb::none(),
          "stream"_a = nb::none(), "Every rank gets the root's array, in place or in `out`.")
      .def(
          "gather",
          [](HeldGroup& self, nb::handle array, nb::handle out, int root, Name algorithm, nb::handle stream) {
            call(self, {Collective::gather, array, at_root(self, root, out), algorithm, stream, root});
          },
          "array"_a, "out"_a.none(), "root"_a = 0, nb::kw_only(), "algorithm"_a = nb::none(),
          "stream"_a = nb::none(),
          "The root's `out` gets every rank's array. On the other ranks it may be None.")
      .def(
          "scatter",
          [](HeldGroup& self, nb::handle array, nb::handle out, int root, Name algorithm, nb::handle stream) {
            call(self, {Collective::scatter, at_root(self, root, array), out, algorithm, stream, root});
          },
          "array"_a.none(), "out"_a, "root"_a = 0, nb::kw_only(), "algorithm"_a = nb::none(),
          "stream"_a = nb::none(),
          "Rank r's `out` gets block r of the root's array. On the other ranks that may be None.")
      .def("all_gather_v", all_gather_v, "array"_a, "out"_a, "counts"_a, nb::kw_only(),
           "stream"_a = nb::none(), "As `all_gather`, where rank r gives `counts[r]` elements.")
      .def("all_to_all_v", all_to_all_v, "array"_a, "counts"_a, "out"_a, "out_counts"_a, nb::kw_only(),
           "stream"_a = nb::none(), "Sends `counts[r]` elements to rank r, and gets `out_counts[r]` from it.")
      .def(
          "barrier",
          [](HeldGroup& self, nb::handle stream) {
            self.wait([chosen = stream_of(stream)](Group& group) { group.barrier(chosen); });
          },
          nb::kw_only(), "stream"_a = nb::none(), "After it, every rank sees what any rank wrote before it.");
}

void bind_algorithms(nb::class_<HeldGroup>& type) {
  type.def(
          "add_algorithm",
          [](HeldGroup& self, const Plan& plan) {
            self.wait([&](Group& group) { group.add_algorithm(plan); });
          },
          "plan"_a, "Collective. Verifies the plan, and lets calls name it by `plan.name`.")
      .def(
          "set_default",
          [](HeldGroup& self, std::string_view collective, std::string_view algorithm, std::size_t min_bytes,
             std::optional<std::size_t> max_bytes) {
            self.wait([&](Group& group) {
              group.set_default(parse<Collective>("collective", collective), algorithm, min_bytes,
                                max_bytes.value_or(static_cast<std::size_t>(-1)));
            });
          },
          "collective"_a, "algorithm"_a, "min_bytes"_a = 0, "max_bytes"_a = nb::none(),
          "Collective. Makes an algorithm the default for the calls whose larger buffer is of such a size.")
      .def("run", run_custom, "algorithm"_a, "array"_a, "op"_a = "sum", nb::kw_only(), "out"_a = nb::none(),
           "stream"_a = nb::none(), "Calls the custom collective that was added under the name `algorithm`.");
}

}  // namespace

void bind_collectives(nb::class_<HeldGroup>& type) {
  bind_reductions(type);
  bind_moves(type);
  bind_algorithms(type);
}

}  // namespace peerloom::python
