// Whatever the bytes: the readers give a plan or an `InvalidArgument`, and a plan is verified, listed, drawn,
// and comes back from its own file. A sound one stays sound when staged.
// docs/plan-files.md says how to run this.

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "plan/file/load.hpp"
#include "plan/show/svg.hpp"
#include "plan/show/text.hpp"
#include "plan/staged.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace peerloom::plan;
  try {
    const LoadedPlan loaded = parse_plan({reinterpret_cast<const char*>(data), size}, "input");
    const Report report = verify(loaded);
    report_as_text(loaded.plan, report, "input");
    report_as_json(loaded.plan, report);
    list_steps(loaded.plan, report);
    draw_svg(loaded.plan, report);
    if (parse_plan(to_json(loaded.plan), "output").plan != loaded.plan) std::abort();
    if (!report.sound()) return 0;
    const Report after = verify(staged(loaded.plan));
    // It may have grown past a limit.
    if (!after.sound() && after.findings.front().kind != Finding::Kind::malformed) std::abort();
  } catch (const peerloom::InvalidArgument&) {
    return 0;
  }
  return 0;
}
