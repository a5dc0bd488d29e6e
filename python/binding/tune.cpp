#include <fmt/core.h>

#include "array.hpp"
#include "group.hpp"
#include "peerloom/autotune.hpp"

namespace peerloom::python {
namespace {

nb::list as_list(nb::handle values) {
  return nb::isinstance<nb::list>(values) || nb::isinstance<nb::tuple>(values)
             ? nb::list(values)
             : nb::list(nb::make_tuple(values));
}

/// An exception in `progress`, or Ctrl-C, ends tuning with what it has, and is raised afterwards.
TuningResult tune(HeldGroup& group, TuningOptions options, nb::handle progress) {
  std::exception_ptr raised;
  options.progress = [&](double done) {
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !raised && (progress.is_none() || !progress(done).is(nb::bool_(false)));
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      return false;
    }
  };
  TuningResult result =
      group.wait([&](Group& own) { return autotune(own, options); }, Interruptible::Patience::once);
  if (raised) std::rethrow_exception(raised);
  return result;
}

}  // namespace

void bind_tuner(nb::module_& module) {
  nb::class_<TunedSize>(module, "TunedSize", "What tuning found at one size.")
      .def_prop_ro("collective", [](const TunedSize& self) { return name_of(self.collective); })
      .def_prop_ro("dtype", [](const TunedSize& self) { return name_of(self.type); })
      .def_ro("symmetric", &TunedSize::symmetric)
      .def_ro("bytes", &TunedSize::bytes)
      .def_ro("default_us", &TunedSize::default_us)
      .def_ro("tuned_us", &TunedSize::tuned_us)
      .def_ro("choice", &TunedSize::choice, "The winner, for people to read.")
      .def("__repr__", [](const TunedSize& self) {
        return fmt::format("<{} of {} bytes, {}: {:.3g} us by default, {:.3g} us with {}>",
                           name_of(self.collective), self.bytes, self.symmetric ? "symmetric" : "plain",
                           self.default_us, self.tuned_us, self.choice);
      });
  nb::class_<TuningResult>(module, "TuningResult", "What `autotune` found.")
      .def_ro("sizes", &TuningResult::sizes)
      .def_ro("dropped", &TuningResult::dropped, "A line for each candidate that failed, with the reason.")
      .def_ro("complete", &TuningResult::complete, "False if `progress` or the time limit ended it.");

  const TuningOptions usual;
  module.def(
      "autotune",
      [](HeldGroup& group, nb::handle collectives, nb::handle dtypes, std::size_t min_bytes,
         std::size_t max_bytes, std::size_t factor, bool in_place, std::vector<Plan> plans, nb::handle file,
         nb::handle time_limit, nb::handle progress) {
        TuningOptions options{{},     {},       min_bytes,        max_bytes,
                              factor, in_place, std::move(plans), file.is_none() ? "" : path_of(file)};
        for (const nb::handle name : as_list(collectives))
          options.collectives.push_back(parse<Collective>("collective", nb::str(name).c_str()));
        for (const nb::handle dtype : as_list(dtypes)) options.types.push_back(data_type_of(dtype));
        if (!time_limit.is_none()) options.time_limit = seconds_of("time_limit", time_limit);
        return tune(group, std::move(options), progress);
      },
      "group"_a, "collectives"_a = "all_reduce", "dtypes"_a = "float32", nb::kw_only(),
      "min_bytes"_a = usual.min_bytes, "max_bytes"_a = usual.max_bytes, "factor"_a = usual.factor,
      "in_place"_a = false, "plans"_a = nb::tuple(), "file"_a = nb::none(), "time_limit"_a = nb::none(),
      "progress"_a = nb::none(),
      "Collective. Finds the fastest plan for each size, which the group takes from then on.\n\n"
      "Rank 0 adds the results to `file`. `progress` is called with the share that is done; if it returns\n"
      "False, or on Ctrl-C, tuning ends and keeps what it has.");
}

}  // namespace peerloom::python
