#include "execute/device/halo_table.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace peerloom::execute {
namespace {

using detail::u32;
using detail::halo::Port;
using detail::halo::Side;
using detail::halo::Slice;
using detail::halo::Step;
using detail::halo::Sum;
using detail::halo::Task;

static_assert(detail::halo::most_tensors == max_halo_tensors);
static_assert(sizeof(detail::halo::Header) / sizeof(detail::u64) * detail::packet_bytes <=
              sizeof(Port::headers[0]));

/// Packets save the round trips of a signal, and double the bytes. A lone thread's signal costs no such trip.
constexpr std::size_t most_packet_bytes = 128 << 10;
constexpr std::size_t most_lone_packet_bytes = 1 << 10;
constexpr std::size_t most_slot_bytes = 64 << 10;
constexpr std::size_t fewest_slots = 8;

/// With one access a thread, a step takes one trip to memory.
constexpr std::size_t accesses_per_block = 256;

Sum sum_of(DataType type) {
  switch (type) {
    case DataType::float64: return Sum::float64;
    case DataType::float32: return Sum::float32;
    case DataType::float16: return Sum::float16;
    case DataType::bfloat16: return Sum::bfloat16;
    case DataType::float8_e4m3: return Sum::float8_e4m3;
    case DataType::float8_e5m2: return Sum::float8_e5m2;
    default: return size_of(type) == 1 ? Sum::bits8 : size_of(type) == 4 ? Sum::bits32 : Sum::bits64;
  }
}

/// Gives each face of a call its place in its link's packets or slots, as the other end does.
class Router {
 public:
  Router(const HaloRoom& room, const group::Region& region) : room_(room), region_(region) {}

  Side route(const plan::halo::Side& face, bool remote) {
    Side side{};
    std::ranges::copy(face.label.words(), side.header.label);
    side.header.face = face.face;
    side.bytes = face.bytes;
    side.layers = {face.bytes, face.layers, sum_of(face.label.type)};
    side.path = Side::local;
    side.peer = face.link.peer;
    side.tensor = static_cast<u32>(face.tensor);
    side.operand = face.label.operand;
    if (remote) place(side, face.link);
    return side;
  }

  u32 chunks_on(const plan::halo::Link& link) const { return used_.at(link.index).chunks; }

 private:
  struct Used {
    std::size_t packet_bytes = 0;
    u32 chunks = 0;
  };

  void place(Side& side, const plan::halo::Link& link) {
    constexpr std::size_t expansion = detail::packet_bytes / detail::packet_payload;
    const HaloRoom::Link& room = room_.links.at(link.index);
    Used& used = used_.at(link.index);
    const auto port = [](std::byte* memory, std::size_t offset) {
      return reinterpret_cast<char*>(memory + detail::halo::memory::halves + offset);
    };
    side.own_port = port(region_.local, room.port);
    side.peers_port =
        port(region_.peers[static_cast<std::size_t>(link.peer)], room_.links.at(link.peers_index).port);
    const bool far = (region_.remote >> link.peer & 1) != 0;
    if (!far && side.bytes <= room.packet_room - used.packet_bytes) {
      side.path = Side::packets;
      side.offset = static_cast<u32>(sizeof(Port) + expansion * used.packet_bytes);
      used.packet_bytes += round_up(side.bytes, 64);
      return;
    }
    side.path = far ? Side::network : Side::slots;
    side.offset = static_cast<u32>(sizeof(Port) + expansion * room.packet_room);
    side.slot_bytes = static_cast<u32>(room.slot_bytes);
    side.slot_count = static_cast<u32>(room.slot_count);
    side.chunks = static_cast<u32>(divide_up(side.bytes, room.slot_bytes));
    side.first_chunk = std::exchange(used.chunks, used.chunks + side.chunks);
  }

  const HaloRoom& room_;
  const group::Region& region_;
  std::array<Used, plan::halo::most_links> used_{};
};

std::size_t accesses_of(const Side& side) {
  if (side.path == Side::none) return 0;
  const u32 alignment = side.header.face.alignment;
  return side.bytes / (side.path == Side::packets ? std::min(alignment, detail::packet_payload) : alignment);
}

bool is_long(const Step& step) { return std::max(step.out.bytes, step.in.bytes) > most_packet_bytes; }

/// A thread for each packet, and a warp more for the headers.
int threads_for(const std::vector<Step>& steps) {
  std::size_t packets = 0;
  for (const Step& step : steps) {
    if (is_long(step)) return detail::most_threads;
    packets =
        std::max<std::size_t>(packets, std::max(step.out.stretch, step.in.stretch) / detail::packet_payload);
  }
  return static_cast<int>(std::min<std::size_t>(packets + detail::warp_threads, detail::most_threads));
}

/// Short steps run side by side, each on blocks of its own, and so do long ones. Where some must follow
/// others, each long one takes all blocks.
backend::Grid share_out(std::vector<Step>& steps, std::size_t most_blocks) {
  const auto wanted = [](const Step& step) {
    return std::max<std::size_t>(
        divide_up(std::max(accesses_of(step.out), accesses_of(step.in)), accesses_per_block), 1);
  };
  std::size_t for_short = 0;
  std::size_t for_long = 0;
  for (const Step& step : steps) (is_long(step) ? for_long : for_short) += wanted(step);
  const bool in_turn = std::ranges::any_of(steps, [](const Step& step) { return step.follows_all != 0; });
  const std::size_t blocks = std::clamp<std::size_t>(for_short + for_long, 1, most_blocks);
  std::size_t next = 0;
  for (Step& step : steps) {
    const std::size_t rivals = !is_long(step) ? for_short : in_turn ? wanted(step) : for_long;
    const std::size_t lanes = std::max<std::size_t>(wanted(step) * blocks / std::max(rivals, blocks), 1);
    step.first_block = static_cast<u32>(next % blocks);
    step.lanes = static_cast<u32>(lanes);
    next += lanes;
    for (Side* side : {&step.out, &step.in}) side->stretch = round_up(divide_up(side->bytes, lanes), 256);
  }
  // A block with no lane would have no task.
  return {static_cast<int>(std::clamp<std::size_t>(next, 1, blocks)), threads_for(steps)};
}

Slice slice_of(const Side& side, char* port, u32 position, u32 lane) {
  const detail::halo::Face& face = side.header.face;
  const bool remote = side.path == Side::packets;
  const auto bound = [&](u32 lanes) { return static_cast<u32>(std::min(lanes * side.stretch, side.bytes)); };
  return {.start = face.start,
          .strides = {face.strides[1], face.strides[2]},
          .run = static_cast<u32>(face.extents[0]),
          .rows = face.axes > 2 ? static_cast<u32>(face.extents[1]) : 0,
          .alignment = face.alignment,
          .begin = bound(lane),
          .end = bound(lane + 1),
          .tensor = side.tensor,
          .packets = remote ? port + side.offset : nullptr,
          .peer = side.peer,
          .labels = remote && lane == 0 ? position + 1 : 0};
}

/// None unless all steps can be tasks.
std::vector<Task> tasks_for(const std::vector<Step>& steps) {
  const auto fits = [](const Side& side) { return side.path <= Side::packets && side.header.face.axes <= 3; };
  std::vector<Task> tasks;
  for (u32 position = 0; position < steps.size(); ++position) {
    const Step& step = steps[position];
    if (is_long(step) || !fits(step.out) || !fits(step.in)) return {};
    char* const header =
        step.in.path == Side::packets
            ? reinterpret_cast<char*>(reinterpret_cast<Port*>(step.in.own_port)->headers[step.in.operand])
            : nullptr;
    for (u32 lane = 0; lane < step.lanes; ++lane) {
      tasks.push_back({slice_of(step.out, step.out.peers_port, position, lane),
                       slice_of(step.in, step.in.own_port, position, lane), header, step.in.header.label[0]});
    }
  }
  return tasks;
}

}  // namespace

HaloRoom::HaloRoom(const plan::halo::Grid& grid, const Station& station) {
  for (std::size_t index = 0; index < links.size(); ++index) {
    if (grid.share(index) == 0) continue;
    const auto bytes = static_cast<std::size_t>(
        static_cast<double>(std::min(station.scratch_bytes, station.cached_bytes)) * grid.share(index));
    Link& link = links.at(index);
    link.port = half_bytes;
    link.packet_room =
        std::min(round_down(bytes / 4, 64), station.lone_thread ? most_lone_packet_bytes : most_packet_bytes);
    const std::size_t rest = bytes - 2 * link.packet_room;
    link.slot_bytes = std::clamp<std::size_t>(round_down(rest / fewest_slots, 128), 128, most_slot_bytes);
    link.slot_count = std::clamp<std::size_t>(rest / link.slot_bytes, fewest_slots, Port::most_slots);
    half_bytes += sizeof(Port) + 2 * link.packet_room + link.slot_count * link.slot_bytes;
    longest_slot = std::max(longest_slot, link.slot_bytes);
  }
}

HaloTable make_halo_table(const plan::halo::Schedule& schedule, const HaloRoom& room,
                          const group::Region& region, std::size_t most_blocks) {
  HaloTable table;
  Router outward(room, region);
  Router inward(room, region);
  for (const plan::halo::Step& planned : schedule.steps) {
    const bool remote = planned.kind == plan::halo::Step::Kind::remote;
    Step& step = table.steps.emplace_back();
    if (planned.out) step.out = outward.route(*planned.out, remote);
    if (planned.in) step.in = inward.route(*planned.in, remote);
    step.follows_all = planned.follows_all ? 1 : 0;
    step.is_long = !remote || std::max(step.out.path, step.in.path) > Side::packets ? 1 : 0;
    if (step.out.path == Side::slots) table.long_faces |= 1U << step.out.tensor;
  }
  for (std::size_t i = 0; i < table.steps.size(); ++i) {
    if (const auto& in = schedule.steps[i].in) table.steps[i].in.link_chunks = inward.chunks_on(in->link);
  }
  table.grid = share_out(table.steps, most_blocks);
  if (schedule.operation != plan::halo::Operation::adjoint) table.tasks = tasks_for(table.steps);
  return table;
}

}  // namespace peerloom::execute
