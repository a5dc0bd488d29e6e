#pragma once

#include <string>

#include "abi.hpp"
#include "peerloom/error.hpp"

namespace peerloom::nccl {

/// An error whose code does not follow from the class of one of the library's.
class Refusal : public Error {
 public:
  Refusal(Result code, const std::string& message) : Error(message), result(code) {}

  Result result;
};

/// The code for the current exception, whose message is logged and kept for `ncclGetLastError`.
Result report_current(const char* call) noexcept;

/// Runs the body of an entry point, which returns nothing or its result.
template <class Body>
Result guarded(const char* call, const Body& body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Result::success;
    } else {
      return body();
    }
  } catch (...) {
    return report_current(call);
  }
}

[[noreturn]] void refuse_null(const char* what);

/// What a pointer argument points to.
template <class T>
T& given(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return *pointer;
}

}  // namespace peerloom::nccl
