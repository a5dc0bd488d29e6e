// Whatever the bytes: the reader gives a tuning file or an `InvalidArgument`, no two of its entries overlap,
// and it comes back from its own text.

#include <algorithm>
#include <cstdlib>

#include "fuzzer.hpp"
#include "ops/tuning/file.hpp"
#include "peerloom/error.hpp"

using peerloom::ops::TuningEntry;
using peerloom::ops::TuningFile;

void try_input(std::string_view input) {
  TuningFile file;
  try {
    file = TuningFile::parse(input, "input");
  } catch (const peerloom::InvalidArgument&) {
    return;
  }
  const auto overlap = [](const TuningEntry& first, const TuningEntry& second) {
    return first.key == second.key && first.max_bytes >= second.min_bytes;
  };
  if (std::ranges::adjacent_find(file.entries(), overlap) != file.entries().end()) std::abort();
  for (const TuningEntry& entry : file.entries()) {
    entry.key.hardware.describe();
    if (entry.recipe) entry.recipe->label();
  }
  const std::string text = file.json();
  if (TuningFile::parse(text, "output").json() != text) std::abort();
}
