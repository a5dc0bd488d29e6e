#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "peerloom/tensor.hpp"

namespace peerloom::plan::halo {

enum class Operation : std::uint8_t { exchange, adjoint, edges };

/// "Halo::exchange".
std::string_view name_of_call(Operation operation);

/// What one end of a link says of the tensor that a face belongs to. It travels as eight words.
struct Label {
  using Words = std::array<std::uint64_t, 8>;

  /// Equal at the two ends if, and only if, their faces agree.
  std::uint64_t signature = 0;
  /// From the face's innermost axis out, four bits for each: one more than its number.
  std::uint32_t order = 0;
  DataType type = DataType::uint8;
  Operation operation : 2 = Operation::exchange;
  std::uint8_t axes : 3 = 0;
  /// One more than an axis along which the interior is too narrow to fill the peer's halo, or 0.
  std::uint8_t narrow : 3 = 0;
  std::uint8_t operand = 0;
  std::uint8_t operands = 0;
  std::array<std::int64_t, max_dimensions> shape{};

  Words words() const;
};

/// A message that shows both shapes, and says what is wrong with them.
std::string describe_mismatch(int rank, const Label& label, int peer, const Label& peers_label);

}  // namespace peerloom::plan::halo
