#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/compiler.hpp"

namespace peerloom::backend::sycl {

struct EntryPoint {
  std::string symbol;
  /// One that is empty is the block's dynamic shared memory, which the launch provides and not the caller.
  std::vector<std::optional<Parameter>> parameters;
};

/// The kernels of a SPIR-V module. Throws `InvalidArgument` if it is not one.
std::vector<EntryPoint> entry_points(std::string_view spirv);

}  // namespace peerloom::backend::sycl
