#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <string>

#include "algorithms/catalog.hpp"
#include "backend/device.hpp"
#include "base/names.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "group/shmem/api.hpp"
#include "peerloom/error.hpp"

namespace peerloom::cli {
namespace {

std::string describe_device(Backend backend, int index) {
  try {
    backend::Device& device = backend::open(backend, index);
    std::string text = device.name();
    if (const backend::Accelerator* accelerator = device.accelerator()) {
      text += fmt::format(", {}, {} compute units", accelerator->target(), accelerator->compute_units());
    }
    return fmt::format("{}, {} free", text, format_bytes(device.free_bytes()));
  } catch (const Error& error) {
    return fmt::format("unavailable: {}", error.what());
  }
}

void print_backends() {
  fmt::print("\nBackends\n");
  for (const Backend backend : values_of<Backend>()) {
    try {
      const int count = backend::device_count(backend);
      for (int index = 0; index < count; ++index) {
        fmt::print("  {:<5} device {}: {}\n", name_of(backend), index, describe_device(backend, index));
      }
    } catch (const Error& error) {
      fmt::print("  {:<5} unavailable: {}\n", name_of(backend), error.what());
    }
  }
}

std::string describe_heap(Heap heap) {
  if (heap == Heap::native) return "for every backend";
  try {
    const std::string origin = group::shmem::load(heap).origin;
    const Backend backend = group::shmem::backend_of(heap);
    backend::device_count(backend);
    return fmt::format("for {}, from {}", name_of(backend), origin);
  } catch (const Error& error) {
    return fmt::format("unavailable: {}", error.what());
  }
}

void print_heaps() {
  fmt::print("\nHeaps\n");
  for (const Heap heap : values_of<Heap>()) fmt::print("  {:<9} {}\n", name_of(heap), describe_heap(heap));
}

void print_settings() {
  fmt::print("\nSettings\n");
  for (const Variable& variable : variables()) {
    const auto value = read_variable(variable.name);
    std::string shown =
        variable.fallback.empty() ? "(not set)" : fmt::format("{} (default)", variable.fallback);
    if (value) shown = variable.secret ? "(set)" : quote(*value);
    fmt::print("  {:<19} {:<18} {}\n", variable.name, shown, variable.meaning);
  }
}

void print_algorithms() {
  for (const Collective collective : values_of<Collective>()) {
    fmt::print("\nAlgorithms for {}\n", name_of(collective));
    for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
      if (algorithm.collective != collective) continue;
      fmt::print("  {:<18} {}{}\n", algorithm.name, algorithm.summary,
                 algorithm.needs_symmetric ? " (symmetric buffers only)" : "");
    }
  }
}

}  // namespace

void add_info(CLI::App& app, int& exit_code) {
  app.add_subcommand("info",
                     "List the backends and their devices, the heaps, the settings and the algorithms")
      ->callback([&exit_code] {
        fmt::print("peerloom {}\n", PEERLOOM_VERSION);
        print_backends();
        print_heaps();
        print_settings();
        print_algorithms();
        // Last, so that a bad setting is reported below the rest and does not hide it.
        std::fflush(stdout);
        resolve({});
        exit_code = exit_success;
      });
}

}  // namespace peerloom::cli
