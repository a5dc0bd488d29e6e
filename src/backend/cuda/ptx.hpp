#pragma once

#include <string_view>
#include <vector>

#include "backend/compiler.hpp"

namespace peerloom::backend::cuda {

/// The kernels that a PTX module defines, named as in the source but for template arguments' spelling.
std::vector<Signature> kernels_of(std::string_view ptx);

}  // namespace peerloom::backend::cuda
