#include "tune/arena.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "ops/engine.hpp"
#include "peerloom/error.hpp"
#include "tune/line_up.hpp"
#include "tune/workspace.hpp"

namespace peerloom::tune {
namespace {

/// The host grants more memory than it has, and kills a process that goes on to use it.
void require_room(ops::Engine& engine, backend::Device& device, int sharers, std::size_t bytes) {
  const std::size_t share =
      std::ranges::min(gather(engine, device.free_bytes() / static_cast<std::size_t>(sharers)));
  if (bytes <= share) return;
  throw OutOfMemory(
      fmt::format("the largest size needs {} of memory for each rank, but {} has {} free for each",
                  format_bytes(bytes), device.name(), format_bytes(share)));
}

std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes) {
  void* memory = std::aligned_alloc(Workspace::alignment, round_up(bytes, Workspace::alignment));
  if (memory == nullptr)
    throw OutOfMemory(fmt::format("cannot allocate {} on the host", format_bytes(bytes)));
  return {static_cast<std::byte*>(memory), [](std::byte* allocated) { std::free(allocated); }};
}

}  // namespace

Arena::Arena(ops::Engine& engine, Buffers kind, std::size_t bytes) : engine_(engine) {
  const bool accelerated = engine.device().accelerator() != nullptr;
  if (accelerated) require_room(engine, engine.device(), engine.ranks_per_device(), bytes);
  require_room(engine, backend::open(Backend::cpu, 0), engine.size(), bytes);
  if (kind == Buffers::symmetric) {
    const auto region = engine.allocate(bytes);
    on_device_ = {region, region->local};
  } else if (accelerated) {
    const auto memory = engine.device().allocate(bytes);
    on_device_ = {memory, memory->bytes().data()};
  } else {
    on_device_ = allocate_on_host(bytes);
  }
  on_host_ = accelerated ? allocate_on_host(bytes) : on_device_;
}

void Arena::upload(std::size_t bytes) const {
  if (on_host_ == on_device_) return;
  engine_.copy({on_device(), bytes, DataType::uint8}, {on_host(), bytes, DataType::uint8});
}

void Arena::download(std::size_t bytes) const {
  if (on_host_ == on_device_) return;
  engine_.copy({on_host(), bytes, DataType::uint8}, {on_device(), bytes, DataType::uint8});
}

}  // namespace peerloom::tune
