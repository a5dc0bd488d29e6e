#pragma once

#include <functional>
#include <thread>

namespace peerloom::group {

/// Starts a thread that takes none of the program's signals. The name has 15 characters at most.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace peerloom::group
