#include "kernel/launch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/names.hpp"

namespace peerloom::kernel {
namespace {

using Given = Argument::Kind;
using Taken = backend::Parameter::Kind;

/// A struct may stand for a number, as `Float16` does.
bool suits(Given given, Taken taken) {
  if (given == Given::unknown) return true;
  switch (taken) {
    case Taken::value: return given != Given::pointer;
    case Taken::pointer: return given == Given::pointer;
    case Taken::integer: return given == Given::integer || given == Given::record;
    case Taken::real: return given == Given::real || given == Given::record;
    case Taken::record: return given == Given::record;
    case Taken::word: return given != Given::real;
  }
  return false;
}

std::string_view describe(Given kind) {
  constexpr std::array names{"a pointer", "an integer", "a floating-point number", "a struct", "a value"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view describe(Taken kind) {
  constexpr std::array names{"a plain value",           "a pointer", "an integer",
                             "a floating-point number", "a struct",  "a pointer or an integer"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string describe(const Grid& grid) {
  const auto& [blocks, threads, shared_bytes] = grid;
  return fmt::format("{} x {} x {} blocks of {} x {} x {} threads, with {} bytes of shared memory", blocks.x,
                     blocks.y, blocks.z, threads.x, threads.y, threads.z, shared_bytes);
}

int least(const Extent& extent) { return std::min({extent.x, extent.y, extent.z}); }

}  // namespace

void check_launch(const backend::Signature& kernel, const Grid& grid, std::span<const Argument> arguments) {
  if (least(grid.blocks) < 0 || least(grid.threads) < 1 ||
      grid.shared_bytes > std::numeric_limits<int>::max())
    throw InvalidArgument(fmt::format("kernel {} cannot run as {}", kernel.name, describe(grid)));
  const std::size_t count = kernel.parameters.size();
  if (arguments.size() != count) {
    throw InvalidArgument(fmt::format("kernel {} takes {} argument{}, and was given {}", kernel.name, count,
                                      count == 1 ? "" : "s", arguments.size()));
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Argument& given = arguments[i];
    const backend::Parameter& taken = kernel.parameters[i];
    if (given.data() == nullptr)
      throw InvalidArgument(fmt::format("argument {} of kernel {} has no value", i + 1, kernel.name));
    if (given.bytes() == taken.bytes && suits(given.kind(), taken.kind)) continue;
    throw InvalidArgument(
        fmt::format("argument {} of kernel {} is {} of {} bytes, but the kernel takes {} of {} bytes", i + 1,
                    kernel.name, describe(given.kind()), given.bytes(), describe(taken.kind), taken.bytes));
  }
}

void launch(const Entry& entry, const Grid& grid, std::span<const Argument> arguments, Stream stream) {
  if (least(grid.blocks) == 0) return;
  std::array<const void*, 32> few{};
  std::vector<const void*> many(arguments.size() > few.size() ? arguments.size() : 0);
  const std::span<const void*> values(many.empty() ? few.data() : many.data(), arguments.size());
  std::ranges::transform(arguments, values.begin(), &Argument::data);
  const auto explain = [&](const Error& error) {
    return fmt::format("{} device {} cannot launch kernel {} as {}: {}", name_of(entry.device->backend()),
                       entry.device->index(), entry.signature->name, describe(grid), error.what());
  };
  try {
    entry.device->launch(entry.kernel, grid, values, stream);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(explain(error));
  } catch (const Error& error) {
    throw Error(explain(error));
  }
}

}  // namespace peerloom::kernel
