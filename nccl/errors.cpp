#include "errors.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "base/names.hpp"
#include "base/settings.hpp"

namespace peerloom::nccl {
namespace {

/// As in NCCL, it is the process's: a watchdog asks on another thread than the one that failed.
struct LastError {
  std::mutex mutex;
  std::string message;
};

LastError& last_error() {
  static LastError& last = *new LastError;
  return last;
}

void remember(const char* call, const char* reason) {
  const std::string message = fmt::format("{}: {}", call, reason);
  const std::scoped_lock lock(last_error().mutex);
  // A watchdog asks about one failure over and over.
  if (std::exchange(last_error().message, message) == message) return;
  if (!same_name(read_variable("PEERLOOM_LOG").value_or(""), "off"))
    std::fprintf(stderr, "peerloom: %s\n", message.c_str());
}

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

Result result_of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->result;
  if (is<InvalidArgument>(error)) return Result::invalid_argument;
  if (is<Mismatch>(error)) return Result::invalid_usage;
  if (is<PeerLost>(error) || is<Timeout>(error) || is<Aborted>(error)) return Result::remote_error;
  if (is<GroupFailure>(error)) return Result::cuda_error;
  return is<Error>(error) || is<std::bad_alloc>(error) || is<std::system_error>(error)
             ? Result::system_error
             : Result::internal_error;
}

}  // namespace

Result report_current(const char* call) noexcept try {
  try {
    throw;
  } catch (const std::exception& error) {
    remember(call, error.what());
    return result_of(error);
  }
} catch (...) {
  return Result::internal_error;
}

void refuse_null(const char* what) { throw InvalidArgument(fmt::format("{} is a null pointer", what)); }

const char* ncclGetErrorString(Result result) {
  switch (result) {
    case Result::success: return "no error";
    case Result::cuda_error: return "CUDA has failed (ncclGetLastError has Peerloom's message)";
    case Result::system_error: return "the system lacks something (ncclGetLastError has Peerloom's message)";
    case Result::internal_error: return "internal error (ncclGetLastError has Peerloom's message)";
    case Result::invalid_argument: return "invalid argument (ncclGetLastError has Peerloom's message)";
    case Result::invalid_usage: return "invalid usage (ncclGetLastError has Peerloom's message)";
    case Result::remote_error:
      return "a peer has died, aborted or not come (ncclGetLastError has Peerloom's message)";
    case Result::in_progress: return "operation in progress";
  }
  return "unknown result code";
}

const char* ncclGetLastError(Comm /*comm*/) try {
  thread_local std::string copy;
  const std::scoped_lock lock(last_error().mutex);
  copy = last_error().message;
  return copy.c_str();
} catch (...) {
  return "out of memory";
}

}  // namespace peerloom::nccl
