#pragma once

#include <array>
#include <string>
#include <string_view>

#include "plan/file/json.hpp"
#include "plan/names.hpp"
#include "plan/plan.hpp"

/// Peerloom's own plan format, which docs/plan-files.md describes.
namespace peerloom::plan {

inline constexpr std::string_view format_name = "peerloom-plan";
/// Readers ignore keys that they do not know, so a new key that changes a plan's meaning needs a new version.
inline constexpr int format_version = 1;

inline constexpr auto step_names = std::to_array<std::string_view>({"copy", "reduce", "signal", "wait"});

inline std::string_view step_name(Step::Kind kind) { return step_names.at(static_cast<std::size_t>(kind)); }

std::string to_json(const Plan& plan);
/// Checks types and limits. What the numbers refer to is left to the verifier.
Plan from_json(const json::Value& root);

}  // namespace peerloom::plan
