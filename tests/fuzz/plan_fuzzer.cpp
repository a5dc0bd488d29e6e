// Whatever the bytes: the readers give a plan or an `InvalidArgument`, and a plan is verified, listed, drawn,
// and comes back from its own file. A sound one stays sound when staged.

#include <cstdlib>

#include "fuzzer.hpp"
#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "plan/file/load.hpp"
#include "plan/show/svg.hpp"
#include "plan/show/text.hpp"
#include "plan/staged.hpp"

void try_input(std::string_view input) {
  using namespace peerloom::plan;
  try {
    const LoadedPlan loaded = parse_plan(input, "input");
    const Report report = verify(loaded);
    report_as_text(loaded.plan, report, "input");
    report_as_json(loaded.plan, report);
    list_steps(loaded.plan, report);
    draw_svg(loaded.plan, report);
    if (parse_plan(to_json(loaded.plan), "output").plan != loaded.plan) std::abort();
    if (!report.sound()) return;
    const Report after = verify(staged(loaded.plan));
    // It may have grown past a limit.
    if (!after.sound() && after.findings.front().kind != Finding::Kind::malformed) std::abort();
  } catch (const peerloom::InvalidArgument&) {
    return;
  }
}
