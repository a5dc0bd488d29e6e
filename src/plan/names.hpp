#pragma once

#include "base/names.hpp"
#include "peerloom/chunk.hpp"
#include "peerloom/lowering.hpp"

namespace peerloom {

template <>
struct Names<Chunk::Buffer> {
  static constexpr auto all = std::to_array<std::string_view>({"input", "output", "scratch", "packets"});
};
template <>
struct Names<Modes> {
  static constexpr auto all = std::to_array<std::string_view>({"both", "in_place", "out_of_place"});
};
template <>
struct Names<Transfer> {
  static constexpr auto all = std::to_array<std::string_view>({"push", "pull"});
};
template <>
struct Names<Protocol> {
  static constexpr auto all = std::to_array<std::string_view>({"signals", "packets"});
};

}  // namespace peerloom
