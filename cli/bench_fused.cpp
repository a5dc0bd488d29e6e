#include <fmt/core.h>

#include "api/internals.hpp"
#include "bench_json.hpp"
#include "group/environment.hpp"
#include "ranks.hpp"

namespace peerloom::cli {
namespace {

struct FusedArguments {
  BenchArguments run;
  ProductArguments products;
};

bool is_norm(const group::Call& call) { return call.kind == group::Call::Kind::rms_norm; }

/// A norm's rows and their length are the M and N of its shape.
Products interpret(const group::Call& call, ProductArguments typed, int ranks) {
  if (is_norm(call)) {
    if (typed.shapes.empty()) typed.shapes = {"1x8192", "8x8192", "64x8192"};
    const std::vector<std::string> texts = std::exchange(typed.shapes, {});
    Products norms{cli::interpret(group::fused_name(call), typed, 1).plan};
    for (const std::string& text : texts) {
      const std::vector<std::int64_t> sides = parse_extents("--shape", text, "MxN", 1);
      norms.shapes.push_back({sides[0], sides[1]});
    }
    return norms;
  }
  Products products = cli::interpret(group::fused_name(call), typed, 1);
  for (const tune::GemmShape& shape : products.shapes) {
    if (call.collective != Collective::all_reduce && shape.m % ranks != 0)
      throw InvalidArgument(
          fmt::format("M is the rows of all ranks, so {} must divide it, but it is {}", ranks, shape.m));
  }
  return products;
}

/// One rank's part in the run. Rank 0 prints, and its exit code speaks for all.
int run_rank(Group& group, const group::Call& call, const Products& products, bool json) {
  constexpr const char* columns = "{:>8} {:>8} {:>8} {:>12} {:>12} {:>12} {:>12} {:>7}\n";
  tune::FusedMeter meter(Internals::engine(group));
  const tune::Conditions conditions = meter.conditions(products.plan.type);
  const bool prints_table = group.rank() == 0 && !json;
  if (prints_table) {
    print_now(fmt::format("# {}, {}\n# {}\n# times are in us\n", fused_name(call),
                          name_of(products.plan.type), tune::describe_ranks(conditions)) +
              fmt::format(columns, "#      M", "N", "K", "fused", is_norm(call) ? "norm" : "product",
                          "collective", "in turn", "wrong"));
  }
  std::vector<tune::FusedRow> rows;
  std::size_t wrong = 0;
  for (const tune::GemmShape& shape : products.shapes) {
    const tune::FusedRow& row =
        rows.emplace_back(is_norm(call) ? meter.measure_norm(products.plan.type, shape.m, shape.n)
                                        : meter.measure_product(call.collective, products.plan, shape));
    // Freeing may wait for a peer's kernel, so none is launched before all have freed.
    Internals::engine(group).meet();
    wrong += row.wrong;
    const auto time = [](double us) { return fmt::format("{:.2f}", us); };
    if (prints_table) {
      print_now(fmt::format(columns, shape.m, shape.n, is_norm(call) ? "" : std::to_string(shape.k),
                            time(row.time_us), time(row.compute_us), time(row.collective_us),
                            time(row.separate_us), row.wrong));
    }
  }
  if (group.rank() != 0) return exit_success;
  if (json) print_now(format_json(fused_name(call), products, conditions, rows));
  return wrong == 0 ? exit_success : exit_failure;
}

void add_one(CLI::App& bench, const group::Call& call, int& exit_code) {
  const std::string name(fused_name(call));
  const Command command(bench, name, "Time that call beside its two parts, and check its results");
  const auto typed = std::make_shared<FusedArguments>();
  add_rank_options(command, typed->run);
  if (is_norm(call)) {
    add_type_option(command, typed->products);
    command.add("--shape", "MxN", typed->products.shapes, "Rows, and their length [1x8192 8x8192 64x8192]");
  } else {
    add_product_options(command, typed->products);
    add_tile_option(command, typed->products);
  }
  command.add_flag("--json", typed->run.json, "Print JSON instead of a table");
  command.finish(fmt::format("peerloom bench {} -n 4 --backend cuda -d bf16 --shape {}", name,
                             is_norm(call) ? "16x8192" : "4096x8192x2048"),
                 [command, call, typed, &exit_code] {
                   BenchOptions where;
                   interpret_run(typed->run, where);
                   const Products products = interpret(
                       call, typed->products, where.ranks ? *where.ranks : group::read_launch().size);
                   exit_code = run_on_ranks(command, where, {.backend = where.backend}, [&](Group& group) {
                     return run_rank(group, call, products, typed->run.json);
                   });
                 });
}

}  // namespace

void add_bench_fused(CLI::App& bench, int& exit_code) {
  using enum Collective;
  for (const Collective collective : {all_gather, reduce_scatter, all_reduce})
    add_one(bench, {.kind = group::Call::Kind::matmul, .collective = collective}, exit_code);
  add_one(bench, {.kind = group::Call::Kind::rms_norm}, exit_code);
}

}  // namespace peerloom::cli
