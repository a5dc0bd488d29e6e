#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cstdio>

#include "base/activation.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "bench_options.hpp"
#include "commands.hpp"
#include "peerloom/device.hpp"
#include "peerloom/error.hpp"
#include "tune/gemm_meter.hpp"

namespace peerloom::cli {
namespace {

using Json = nlohmann::ordered_json;

struct GemmArguments {
  std::string backend, type = "float32", activation = "none", tile;
  std::vector<std::string> shapes{"1024x1024x1024"};
  bool transposed = false;
  bool tf32 = false;
  bool json = false;
};

std::vector<std::int64_t> extents(std::string_view option, const std::string& text, std::string_view form) {
  const std::size_t count = form.size() / 2 + 1;
  std::vector<std::int64_t> all = parse_numbers(option, text, 0, max_dimensions);
  if (all.size() != count)
    throw InvalidArgument(fmt::format("{} takes {}, not {}", option, form, quote(text)));
  return all;
}

int run_gemm(const GemmArguments& typed) {
  GemmOptions plan{parse_type(typed.type), parse<Activation>("--activation", typed.activation), typed.tf32};
  if (!typed.tile.empty()) {
    const std::vector<std::int64_t> sides = extents("--tile", typed.tile, "MxN");
    plan.tile = Tile{static_cast<int>(sides[0]), static_cast<int>(sides[1])};
  }
  std::vector<tune::GemmShape> shapes;
  for (const std::string& text : typed.shapes) {
    const std::vector<std::int64_t> sides = extents("--shape", text, "MxNxK");
    shapes.push_back({sides[0], sides[1], sides[2], typed.transposed});
  }
  const Backend backend =
      typed.backend.empty() ? resolve({}).backend : parse<Backend>("--backend", typed.backend);
  const std::string device = Device(backend).name();

  constexpr const char* columns = "{:>8} {:>8} {:>8} {:>12} {:>10} {:>7}\n";
  Json report{{"version", PEERLOOM_VERSION},
              {"type", name_of(plan.type)},
              {"activation", name_of(plan.activation)},
              {"transposed", typed.transposed},
              {"backend", name_of(backend)},
              {"device", device},
              {"rows", Json::array()}};
  int exit_code = exit_success;
  for (const tune::GemmShape& shape : shapes) {
    const auto [time_us, wrong] = tune::measure_gemm(backend, plan, shape);
    const double gflops =
        2e-3 * static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k) / time_us;
    if (wrong != 0) exit_code = exit_failure;
    report["rows"].push_back({{"m", shape.m},
                              {"n", shape.n},
                              {"k", shape.k},
                              {"time_us", time_us},
                              {"gflops", gflops},
                              {"wrong", wrong}});
    if (typed.json) continue;
    if (&shape == shapes.data()) {
      fmt::print("# gemm, {}, on {} ({})\n", name_of(plan.type), name_of(backend), device);
      fmt::print(columns, "#      M", "N", "K", "time (us)", "GFLOP/s", "wrong");
    }
    fmt::print(columns, shape.m, shape.n, shape.k, fmt::format("{:.2f}", time_us),
               fmt::format("{:.1f}", gflops), wrong);
    std::fflush(stdout);
  }
  if (typed.json) fmt::print("{}\n", report.dump(2));
  return exit_code;
}

}  // namespace

void add_bench_gemm(CLI::App& bench, int& exit_code) {
  CLI::App* gemm = bench.add_subcommand("gemm", "Time a matrix product on one device, and check its results");
  const auto typed = std::make_shared<GemmArguments>();
  const auto add = [&](const char* names, const char* kind, std::string& value, const char* help) {
    gemm->add_option(names, value, help)->type_name(kind)->take_last();
  };
  add("--backend", "NAME", typed->backend, "cpu, cuda or sycl [PEERLOOM_BACKEND, or cpu]");
  add("-d,--type", "NAME", typed->type, "float32, float16 or bfloat16 [float32]");
  gemm->add_option("--shape", typed->shapes, "One or several [1024x1024x1024]")->type_name("MxNxK");
  add("--activation", "NAME", typed->activation, "none, relu, gelu, silu, tanh or sigmoid [none]");
  add("--tile", "MxN", typed->tile, "Of the result, for each block [chosen by the shape]");
  gemm->add_flag("--transposed", typed->transposed, "B is column-major, as a linear layer's weights are");
  gemm->add_flag("--tf32", typed->tf32, "Let tensor cores multiply float32");
  gemm->add_flag("--json", typed->json, "Print JSON instead of a table");
  gemm->footer("Example: peerloom bench gemm --backend cuda -d bf16 --shape 4096x4096x4096 16x8192x8192");
  gemm->callback([&bench, typed, &exit_code] {
    if (!bench.parse_order().empty()) throw InvalidArgument("'gemm' comes first, and its options after it");
    exit_code = run_gemm(*typed);
  });
}

}  // namespace peerloom::cli
