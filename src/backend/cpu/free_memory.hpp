#pragma once

#include <cstddef>
#include <string>

namespace peerloom::backend::cpu {

/// What this process can still take before the kernel or a control group would kill something.
/// `root` is the folder that holds proc/ and sys/.
std::size_t free_memory(const std::string& root = "");

}  // namespace peerloom::backend::cpu
