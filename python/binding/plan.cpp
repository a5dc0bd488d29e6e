#include "peerloom/plan.hpp"

#include <fmt/core.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include "binding.hpp"
#include "peerloom/program.hpp"
#include "plan/verify.hpp"

namespace peerloom::python {
namespace {

std::string describe(const Report& report) {
  std::string text = report.sound() ? "sound" : "unsound";
  for (const Finding& finding : report.findings)
    text += fmt::format("\n{}: {}", name_of(finding.kind), finding.message);
  return text;
}

void bind_report(nb::module_& module) {
  nb::class_<Finding>(module, "Finding", "One thing that is wrong with a plan.")
      .def_prop_ro(
          "kind", [](const Finding& self) { return name_of(self.kind); },
          "'malformed', 'bounds', 'deadlock', 'unbalanced', 'race' or 'wrong_result'.")
      .def_ro("message", &Finding::message)
      .def_prop_ro(
          "places",
          [](const Finding& self) {
            std::vector<std::tuple<int, int, int>> places;
            places.reserve(self.places.size());
            for (const auto& [rank, worker, step] : self.places) places.emplace_back(rank, worker, step);
            return places;
          },
          "The rank, worker and step of each step that the message speaks of.")
      .def("__repr__",
           [](const Finding& self) { return fmt::format("<{}: {}>", name_of(self.kind), self.message); });

  nb::class_<Report> report(
      module, "Report",
      "What the verifier found: a plan's faults, or else its costs. It is true if the plan is sound.");
  nb::class_<Report::Traffic>(report, "Traffic", "Data that leaves a rank, pushed or pulled.")
      .def_ro("chunks", &Report::Traffic::chunks, "From all ranks together.")
      .def_ro("messages", &Report::Traffic::messages, "The same, as a multiple of the message.")
      .def("__repr__", [](const Report::Traffic& self) {
        return fmt::format("Traffic(chunks={}, messages={})", self.chunks, self.messages);
      });
  report.def_prop_ro("sound", &Report::sound)
      .def_ro("findings", &Report::findings)
      .def_ro("rank_order", &Report::rank_order, "Whether every reduction goes in rank order.")
      .def_ro("roundings", &Report::roundings, "The most reduce steps that any element passes through.")
      .def_ro("chunks_sent", &Report::chunks_sent, "For each rank.")
      .def_ro("between_ranks", &Report::between_ranks, "What leaves all ranks together.")
      .def_ro("between_hosts", &Report::between_hosts, "The part of that which leaves a host.")
      .def_ro("longest_wait_chain", &Report::longest_wait_chain,
              "The most signals in a round that follow one another.")
      .def("__bool__", &Report::sound)
      .def("__repr__", describe);
}

void bind_plan(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Plan>(module, "Plan",
                   "What runs: each rank's steps, with all their synchronisation. A notebook draws it.")
      .def_static(
          "built_in",
          [](std::string_view collective, std::string_view algorithm, int ranks, int root,
             std::optional<int> ranks_per_host) {
            return Plan::built_in(parse<Collective>("collective", collective), algorithm, ranks,
                                  {root, ranks_per_host});
          },
          "collective"_a, "algorithm"_a, "ranks"_a, nb::kw_only(), "root"_a = 0,
          "ranks_per_host"_a = nb::none(), "The plan of an algorithm that `peerloom info` lists.")
      .def_static(
          "from_file", [](nb::handle path) { return Plan::from_file(path_of(path)); }, "path"_a,
          "Reads Peerloom's format or MSCCL++'s.")
      .def_static("from_json", &Plan::from_json, "json"_a, "As `from_file`, from text.")
      .def_prop_ro("name", &Plan::name)
      .def_prop_ro(
          "collective",
          [](const Plan& self) {
            return self.collective() ? std::optional(name_of(*self.collective())) : std::nullopt;
          },
          "None for a custom collective.")
      .def_prop_ro("ranks", &Plan::ranks)
      .def_prop_ro("root", &Plan::root)
      .def_prop_ro("workers", &Plan::workers)
      .def_prop_ro("modes", [](const Plan& self) { return name_of(self.modes()); })
      .def("verify", &Plan::verify, unlocked,
           "Proves that the plan ends and gives its result, or says why it does not.")
      .def("renamed", &Plan::renamed, "name"_a)
      .def("fold", &Plan::fold, "workers"_a, unlocked, "The same steps on at most so many workers a rank.")
      .def("listing", &Plan::listing, "Each rank's steps, one a line, and then the findings or the costs.")
      .def("svg", &Plan::svg,
           "A timeline with a lane for each worker, an arrow for each transfer, and findings in red.")
      .def("_repr_svg_", &Plan::svg)
      .def("to_json", &Plan::to_json)
      .def(
          "save", [](const Plan& self, nb::handle path) { self.save(path_of(path)); }, "path"_a)
      .def("__getstate__", &Plan::to_json)
      .def("__setstate__", [](Plan& self, std::string_view json) { new (&self) Plan(Plan::from_json(json)); })
      .def("__repr__", [](const Plan& self) {
        return fmt::format("<Plan '{}' for {} ranks>", self.name(), self.ranks());
      });
}

void bind_chunk(nb::module_& module) {
  nb::class_<Chunk>(module, "Chunk", "A part of one rank's input, output or scratch. A `Program` names them.")
      .def_ro("rank", &Chunk::rank)
      .def_prop_ro("buffer", [](const Chunk& self) { return name_of(self.buffer); })
      .def_ro("index", &Chunk::index)
      .def(
          "__eq__",
          [](const Chunk& self, nb::handle other) {
            return nb::isinstance<Chunk>(other) && self == nb::cast<Chunk>(other);
          },
          "other"_a.none())
      .def("__hash__",
           [](const Chunk& self) {
             return std::int64_t{self.index} << 32 | self.rank << 2 | static_cast<int>(self.buffer);
           })
      .def("__repr__", [](const Chunk& self) {
        return fmt::format("{}({}, {})", name_of(self.buffer), self.rank, self.index);
      });
}

ProgramOptions program_options(int split, int root, std::string_view modes,
                               std::optional<std::vector<int>> hosts) {
  return {split, root, parse<Modes>("modes", modes), std::move(hosts).value_or(std::vector<int>())};
}

void bind_operations(nb::class_<Program>& type) {
  type.def(
          "copy",
          [](Program& self, Chunk from, Chunk to, std::string_view transfer, std::optional<int> worker) {
            self.copy(from, to, parse<Transfer>("transfer", transfer), worker);
          },
          "source"_a, "to"_a, "transfer"_a = "push", nb::kw_only(), "worker"_a = nb::none(),
          "Between two ranks, the source's pushes, or with 'pull' the destination's pulls.")
      .def("reduce", &Program::reduce, "sources"_a, "into"_a, nb::kw_only(), "worker"_a = nb::none(),
           "The rank of `into` combines the sources from left to right, wherever they are, and rounds once.")
      .def("reduce_in_rank_order", &Program::reduce_in_rank_order, "source_of"_a, "into"_a,
           "Reduces `source_of(0)`, `source_of(1)`, ... up to the last rank.")
      .def("send", &Program::send, "source"_a, "rank"_a,
           "Returns a chunk of `rank` with the value of `source`.")
      .def("reduce_at", &Program::reduce_at, "rank"_a, "terms"_a,
           "Sends the terms to `rank`, and returns the chunk there that holds them combined.")
      .def("require", &Program::require, "output"_a, "inputs"_a,
           "Defines a custom collective: after a call, `output` holds the `inputs` combined.")
      .def(
          "lower",
          [](const Program& self, std::string_view protocol, bool pipelined, int workers, int depth,
             bool reuse_scratch, int threads, int replicas, int piece_bytes) {
            return self.lower({parse<Protocol>("protocol", protocol), pipelined, workers, depth,
                               reuse_scratch, threads, replicas, piece_bytes});
          },
          nb::kw_only(), "protocol"_a = "signals", "pipelined"_a = false, "workers"_a = 1, "depth"_a = 0,
          "reuse_scratch"_a = false, "threads"_a = 0, "replicas"_a = 0, "piece_bytes"_a = 0,
          "Adds the synchronisation. No option changes the result, and 0 leaves a choice to Peerloom.")
      .def(
          "verify", [](const Program& self) { return self.lower().verify(); },
          "Verifies the plan that `lower()` gives.")
      .def("_repr_svg_", [](const Program& self) { return self.lower().svg(); });
}

void bind_program(nb::module_& module) {
  using Hosts = std::optional<std::vector<int>>;
  nb::class_<Program> type(
      module, "Program",
      "An algorithm, as dataflow over chunks. It means what it would if its operations ran in turn.");
  type.def(
          "__init__",
          [](Program* self, const std::string& name, std::string_view collective, int ranks, int split,
             int root, std::string_view modes, Hosts hosts) {
            new (self) Program(name, parse<Collective>("collective", collective), ranks,
                               program_options(split, root, modes, std::move(hosts)));
          },
          "name"_a, "collective"_a, "ranks"_a, nb::kw_only(), "split"_a = 1, "root"_a = 0, "modes"_a = "both",
          "hosts"_a = nb::none(),
          "Each block of the input and output is cut into `split` chunks. `modes` may be 'in_place' or "
          "'out_of_place'.")
      .def_static(
          "custom",
          [](const std::string& name, int ranks, int input_blocks, int output_blocks, bool in_place,
             int split, Hosts hosts) {
            return Program(name, CustomCollective{input_blocks, output_blocks, in_place}, ranks,
                           program_options(split, 0, "both", std::move(hosts)));
          },
          "name"_a, "ranks"_a, nb::kw_only(), "input_blocks"_a = 1, "output_blocks"_a = 1,
          "in_place"_a = false, "split"_a = 1, "hosts"_a = nb::none(),
          "A collective that the program defines for itself, with `require`.")
      .def_prop_ro("ranks", &Program::ranks)
      .def("peers_of", &Program::peers_of, "rank"_a, "The other ranks, from rank + 1 round.")
      .def("ranks_by_host", &Program::ranks_by_host)
      .def("input", &Program::input, "rank"_a, "index"_a = 0)
      .def("output", &Program::output, "rank"_a, "index"_a = 0)
      .def("scratch", &Program::scratch, "rank"_a, "index"_a = 0)
      .def("slot", &Program::slot, "owner"_a, "peer"_a, "The scratch chunk that `owner` keeps for `peer`.")
      .def("temporary", &Program::temporary, "rank"_a, "A scratch chunk that the program has not used yet.");
  bind_operations(type);
}

}  // namespace

void bind_plans(nb::module_& module) {
  bind_report(module);
  bind_plan(module);
  bind_chunk(module);
  bind_program(module);
}

}  // namespace peerloom::python
