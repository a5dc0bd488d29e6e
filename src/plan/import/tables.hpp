#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "plan/file/json.hpp"
#include "plan/plan.hpp"

/// The tables that an MSCCL++ op's numbers refer to.
namespace peerloom::plan::mscclpp {

enum class ChannelType : std::uint8_t { memory, port, multicast };

/// One end of a link to a peer, or a switch's view of one buffer on several ranks.
struct Channel {
  int peer = 0;
  /// How many channels of this type to the same peer come before it. The other end has as many.
  int number = 0;
  Buffer buffer = Buffer::input;
  std::vector<int> members{};
};

struct RankTables {
  /// Input, output and scratch.
  std::array<int, 3> chunks{};
  /// By type.
  std::array<std::vector<Channel>, 3> channels{};
  /// The first chunk of each.
  std::vector<Chunk> remote_buffers{};
  std::vector<int> semaphores{};
};

/// By channel type: positions in the rank's tables.
struct BlockTables {
  std::array<std::vector<int>, 3> channels{};
  std::array<std::vector<int>, 3> remote_buffers{};
};

std::size_t read_channel_type(const json::Value& value);
Buffer read_buffer(const json::Value& value);
RankTables read_rank_tables(const json::Value& gpu, std::size_t ranks);
BlockTables read_block_tables(const json::Value& block, const RankTables& rank);

}  // namespace peerloom::plan::mscclpp
