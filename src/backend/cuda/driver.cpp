#include "backend/cuda/driver.hpp"

#include <fmt/format.h>

#include <string>

#include "peerloom/error.hpp"

namespace peerloom::backend::cuda {

const Driver& driver() {
  // Never destroyed: a group in static storage may close after this function's statics are gone.
  static const Driver& loaded =
      *new Driver{Library("the CUDA driver", std::array<std::string, 1>{"libcuda.so.1"},
                          "CUDA needs an NVIDIA GPU and driver 525 or later")};
  return loaded;
}

void check(Result result, const char* function) {
  if (result == success) return;
  const char* reason = nullptr;
  driver().error_string.unchecked(result, &reason);
  const std::string message =
      fmt::format("{} failed: {} (CUDA error {})", function, reason != nullptr ? reason : "unknown", result);
  if (result == error_out_of_memory) throw OutOfMemory(message);
  throw Error(message);
}

// A failure in here shows in the call that the scope is for.
Scope::Scope(Handle context) noexcept {
  const Driver& cuda = driver();
  Handle current = nullptr;
  cuda.current_context.unchecked(&current);
  pushed_ = current != context && cuda.push_context.unchecked(context) == success;
  cuda.exchange_capture_mode.unchecked(&capture_mode_);
}

Scope::~Scope() {
  const Driver& cuda = driver();
  cuda.exchange_capture_mode.unchecked(&capture_mode_);
  Handle popped = nullptr;
  if (pushed_) cuda.pop_context.unchecked(&popped);
}

}  // namespace peerloom::backend::cuda
