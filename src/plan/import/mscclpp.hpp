#pragma once

#include "plan/file/json.hpp"
#include "plan/file/load.hpp"

namespace peerloom::plan::mscclpp {

/// Translates an execution plan of MSCCL++ 0.9. Throws an `InvalidArgument` if it is not one.
LoadedPlan import_plan(const json::Value& root);

}  // namespace peerloom::plan::mscclpp
