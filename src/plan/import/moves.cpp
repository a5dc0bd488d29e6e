#include "plan/import/moves.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "plan/file/format.hpp"
#include "plan/limits.hpp"

namespace peerloom::plan::mscclpp {
namespace {

using json::Value;

enum class Form : std::uint8_t { copy, pairs, reduce };

/// A letter for each operand: local, remote or on a switch, in capitals for packets. The letter before a
/// star stands for any number of operands.
struct Signature {
  std::string_view name;
  Form form;
  std::string_view sources;
  std::string_view destinations;
};

constexpr auto signatures = std::to_array<Signature>({
    {"copy", Form::copy, "l", "l"},           {"put", Form::pairs, "ll*", "rr*"},
    {"pws", Form::pairs, "ll*", "rr*"},       {"pwsf", Form::pairs, "ll*", "rr*"},
    {"get", Form::pairs, "rr*", "ll*"},       {"re", Form::reduce, "ll*", "l"},
    {"res", Form::reduce, "ll*", "lr*"},      {"rre", Form::reduce, "lr*", "l"},
    {"rres", Form::reduce, "lr*", "lr*"},     {"glres", Form::reduce, "s", "s"},
    {"gstore", Form::copy, "l", "s"},         {"cpkt", Form::copy, "l", "L"},
    {"upkt", Form::copy, "L", "l"},           {"ppkt", Form::pairs, "ll*", "RR*"},
    {"rppkt", Form::copy, "LL*", "RR*"},      {"repkt", Form::reduce, "lL*", "l"},
    {"respkt", Form::reduce, "lL*", "lR*"},   {"recpkt", Form::reduce, "lL*", "lL"},
    {"recspkt", Form::reduce, "lL*", "lLR*"}, {"gstorepkt", Form::copy, "L", "S"},
});

/// Operands, each with one chunk for each rank that it stands for.
using Operands = std::vector<std::vector<Chunk>>;

std::vector<Chunk> flatten(const Operands& operands) {
  std::vector<Chunk> chunks;
  for (const auto& operand : operands) chunks.insert(chunks.end(), operand.begin(), operand.end());
  return chunks;
}

class OpReader {
 public:
  OpReader(const Value& op, const Scope& scope) : op_(op), scope_(scope) {
    if (const auto group = op.find("tbg_info")) {
      shape_.shares = (*group)["tbg_size"].integer(1, limits::workers);
      shape_.share = (*group)["tb_id"].index(shape_.shares, "blocks in the group");
    }
  }

  DataOp read(Signature signature) {
    // A port forwards packets that are packed already.
    if (signature.name == "ppkt" && type() == static_cast<std::size_t>(ChannelType::port)) {
      signature.sources = "LL*";
    }
    Operands sources = read_operands(op_["src_buff"], signature.sources);
    const Operands destinations = read_operands(op_["dst_buff"], signature.destinations);
    if (signature.form == Form::pairs) return read_pairs(sources, destinations);
    require_size(0, sizes_.size());
    if (signature.form == Form::copy && std::ranges::count(sources, sources[0]) != std::ssize(sources)) {
      op_["src_buff"].refuse("must have one source");
    }
    if (signature.form == Form::copy) sources.resize(1);
    // The packet reductions take their plain source last.
    if (signature.sources == "lL*") std::ranges::rotate(sources, sources.begin() + 1);
    add(signature.form == Form::reduce, flatten(sources), flatten(destinations), sizes_[0]);
    return std::move(result_);
  }

  /// The one op that spells its operands in a way of its own.
  DataOp read_switch_load() {
    const std::vector<Value> ids = op_["channel_ids"].list(1);
    if (ids.empty()) op_["channel_ids"].refuse("must name a channel");
    const std::vector<Chunk> sources = on_switch(ids[0], op_["buffer_offset"].integer());
    sizes_.push_back(op_["size"].integer(0, limits::chunks));
    for (const Chunk& chunk : sources) check_bounds(op_, chunk);
    const std::vector<Chunk> destinations = read_operand(op_["dst_chunk"], 'l');
    require_size(0, 2);
    add(true, sources, destinations, sizes_[0]);
    return std::move(result_);
  }

 private:
  static constexpr std::size_t most_listed = limits::ranks;

  std::size_t type() const { return read_channel_type(op_["channel_type"]); }

  void add(bool reduces, std::vector<Chunk> sources, std::vector<Chunk> destinations, int size) {
    result_.moves.push_back(
        {reduces, std::move(sources), std::move(destinations), size, shape_.share, shape_.shares});
  }

  void require_size(std::size_t first, std::size_t end, std::size_t stride = 1) const {
    for (std::size_t i = first; i < end; i += stride) {
      if (sizes_[i] == sizes_[first]) continue;
      op_.refuse(
          fmt::format("has operands of {} and of {} chunks, which must be equal", sizes_[first], sizes_[i]));
    }
  }

  DataOp read_pairs(const Operands& sources, const Operands& destinations) {
    if (sources.size() != destinations.size()) op_.refuse("must have as many sources as destinations");
    for (std::size_t k = 0; k < sources.size(); ++k) {
      require_size(k, sizes_.size(), sources.size());
      // One step reads a source once for all its destinations.
      if (k > 0 && sources[k] == sources[k - 1] && sizes_[k] == sizes_[k - 1]) {
        result_.moves.back().destinations.push_back(destinations[k][0]);
      } else {
        add(false, sources[k], destinations[k], sizes_[k]);
      }
    }
    return std::move(result_);
  }

  Operands read_operands(const Value& list, std::string_view letters) {
    const std::vector<Value> entries = list.list(most_listed);
    const bool open = letters.ends_with('*');
    const std::size_t least = open ? letters.size() - 2 : letters.size();
    if (entries.size() < least || (!open && entries.size() > least)) {
      list.refuse(
          fmt::format("has {} operands, but must have {}{}", entries.size(), open ? "at least " : "", least));
    }
    Operands operands;
    for (std::size_t k = 0; k < entries.size(); ++k) {
      operands.push_back(read_operand(entries[k], letters[std::min(k, least)]));
    }
    return operands;
  }

  std::vector<Chunk> on_switch(const Value& id, int index) const {
    const Channel& channel = scope_.channel(static_cast<std::size_t>(ChannelType::multicast), id);
    std::vector<Chunk> chunks;
    chunks.reserve(channel.members.size());
    for (const int member : channel.members) chunks.push_back({member, channel.buffer, index});
    return chunks;
  }

  std::vector<Chunk> read_operand(const Value& operand, char letter) {
    const int index = operand["index"].integer();
    sizes_.push_back(operand["size"].integer(0, limits::chunks));
    std::vector<Chunk> chunks;
    if (letter == 'l' || letter == 'L') {
      chunks = {{scope_.rank, read_buffer(operand["type"]), index}};
    } else if (letter == 'r' || letter == 'R') {
      const std::vector<int>& table = scope_.block.remote_buffers[type()];
      const int entry = table[operand["buffer_id"].index(table.size(), "the block's remote buffers")];
      chunks = {shifted(scope_.ranks[scope_.rank].remote_buffers[entry], index)};
    } else {
      chunks = on_switch(operand["switch_channel_id"], index);
    }
    for (Chunk& chunk : chunks) {
      check_bounds(operand, chunk);
      if (letter >= 'a') continue;
      if (chunk.buffer != Buffer::scratch) operand.refuse("holds packets, so it must be in scratch");
      chunk.buffer = Buffer::packets;
    }
    return chunks;
  }

  void check_bounds(const Value& operand, const Chunk& chunk) {
    const int count = scope_.ranks[chunk.rank].chunks.at(static_cast<std::size_t>(chunk.buffer));
    if (!result_.overrun.empty() || (chunk.index >= 0 && chunk.index <= count - sizes_.back())) return;
    result_.overrun =
        fmt::format("{} has index {} and size {}, but the {} of rank {} has {} chunks", operand.place(),
                    chunk.index, sizes_.back(), name_of(chunk.buffer), chunk.rank, count);
  }

  Value op_;
  const Scope& scope_;
  Move shape_;
  /// Of the sources, then of the destinations.
  std::vector<int> sizes_;
  DataOp result_;
};

}  // namespace

const Channel& Scope::channel(std::size_t type, const Value& id) const {
  const std::vector<int>& table = block.channels[type];
  return ranks[rank].channels[type][table[id.index(table.size(), "the block's channels of that type")]];
}

DataOp read_data_op(const Value& op, const Scope& scope) {
  const std::string_view name = op["name"].string();
  if (name == "glre") return OpReader(op, scope).read_switch_load();
  const auto* signature = std::ranges::find(signatures, name, &Signature::name);
  if (signature == signatures.end())
    op["name"].refuse(fmt::format("is {}, which is no known op", quote(name)));
  return OpReader(op, scope).read(*signature);
}

}  // namespace peerloom::plan::mscclpp
