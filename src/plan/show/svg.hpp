#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "plan/plan.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {

/// Steps and the chunks and flags that they name. No viewer opens a picture of more.
inline constexpr std::size_t most_drawn = std::size_t{1} << 19;

/// A timeline with a lane for each worker, an arrow for each transfer, and the report's findings in red.
/// Throws an `InvalidArgument` if the plan is over the limit.
std::string draw_svg(const Plan& plan, const Report& report);

/// Anyone's text, as the content of an element of SVG or HTML.
std::string escape(std::string_view text);

}  // namespace peerloom::plan
