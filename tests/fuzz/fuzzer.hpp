#pragma once

#include <string_view>

/// Each fuzzer defines this. An exception that escapes it is a finding.
void try_input(std::string_view input);
