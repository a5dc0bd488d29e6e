#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/import/graph.hpp"
#include "plan/import/tables.hpp"

namespace peerloom::plan::mscclpp {

/// Where an op stands.
struct Scope {
  const std::vector<RankTables>& ranks;
  int rank;
  BlockTables block;

  /// The channel that `id` names in the block's table for that type.
  const Channel& channel(std::size_t type, const json::Value& id) const;
};

struct DataOp {
  /// One for each source of an op that pairs sources with destinations, and otherwise just one.
  std::vector<Move> moves;
  /// What is wrong with the first operand that is out of bounds, if any is.
  std::string overrun;
};

/// Throws an `InvalidArgument` if `op` is no data op, or its operands do not suit it.
DataOp read_data_op(const json::Value& op, const Scope& scope);

}  // namespace peerloom::plan::mscclpp
