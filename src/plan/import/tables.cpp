#include "plan/import/tables.hpp"

#include <algorithm>
#include <map>

#include "plan/limits.hpp"

namespace peerloom::plan::mscclpp {
namespace {

using json::Value;

Channel read_group(const Value& group, Buffer buffer, std::size_t ranks) {
  Channel channel{.buffer = buffer};
  for (const Value& member : group["ranks"].list(ranks))
    channel.members.push_back(member.index(ranks, "ranks"));
  // A switch sums in no stated order, so it may as well be rank order.
  std::ranges::sort(channel.members);
  if (channel.members.empty() || std::ranges::adjacent_find(channel.members) != channel.members.end()) {
    group["ranks"].refuse("must name at least one rank, and none twice");
  }
  return channel;
}

}  // namespace

std::size_t read_channel_type(const Value& value) {
  return value.choice(std::to_array<std::string_view>({"memory", "port", "switch"}));
}

Buffer read_buffer(const Value& value) {
  return static_cast<Buffer>(value.choice(std::to_array<std::string_view>({"i", "o", "s"})));
}

RankTables read_rank_tables(const Value& gpu, std::size_t ranks) {
  const int most = limits::chunks / static_cast<int>(ranks);
  RankTables tables{.chunks = {gpu["input_chunks"].integer(0, most), gpu["output_chunks"].integer(0, most),
                               gpu["scratch_chunks"].integer(0, most)}};
  std::map<std::pair<std::size_t, int>, int> towards;
  for (const Value& entry : gpu.list_at("channels")) {
    const std::size_t type = read_channel_type(entry["channel_type"]);
    if (static_cast<ChannelType>(type) == ChannelType::multicast) {
      const Buffer buffer = read_buffer(entry["buffer_type"]);
      for (const Value& group : entry["rank_groups"].list()) {
        tables.channels[type].push_back(read_group(group, buffer, ranks));
      }
      continue;
    }
    for (const Value& target : entry["connected_to"].list()) {
      const int peer = target.index(ranks, "ranks");
      tables.channels[type].push_back({peer, towards[{type, peer}]++});
    }
  }
  for (const Value& entry : gpu.list_at("remote_buffers")) {
    tables.remote_buffers.push_back({entry["rank"].index(ranks, "ranks"), read_buffer(entry["type"])});
  }
  for (const Value& entry : gpu.list_at("semaphores")) {
    tables.semaphores.push_back(entry["init_value"].integer(0, limits::flags));
  }
  return tables;
}

BlockTables read_block_tables(const Value& block, const RankTables& rank) {
  BlockTables tables;
  for (const Value& entry : block.list_at("channels")) {
    const std::size_t type = read_channel_type(entry["channel_type"]);
    for (const Value& id : entry["channel_ids"].list()) {
      tables.channels[type].push_back(
          id.index(rank.channels[type].size(), "the rank's channels of that type"));
    }
  }
  for (const Value& entry : block.list_at("remote_buffer_refs")) {
    const std::size_t type = read_channel_type(entry["access_channel_type"]);
    for (const Value& id : entry["remote_buffer_ids"].list()) {
      tables.remote_buffers[type].push_back(
          id.index(rank.remote_buffers.size(), "the rank's remote buffers"));
    }
  }
  return tables;
}

}  // namespace peerloom::plan::mscclpp
