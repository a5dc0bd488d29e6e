#pragma once

#include "api/internals.hpp"
#include "ops/trace.hpp"

namespace peerloom {

inline ops::Engine& engine_of(const Group& group) { return Internals::engine(group); }

/// If the group has failed, the rank's kernels end before that is thrown: unwinding frees buffers, and
/// freeing does not wait for the kernels that use them.
template <class Call>
auto make_untraced(ops::Engine& engine, const Call& call) {
  try {
    return call(engine);
  } catch (const GroupFailure&) {
    engine.finish();
    throw;
  }
}

template <class Call>
[[gnu::noinline, gnu::cold]] auto make_traced(ops::Engine& engine, Call call, std::string_view function) {
  const ops::Trace::Span span(*engine.trace(), function);
  return make_untraced(engine, call);
}

/// Makes a call. A trace gives it the caller's name.
template <class Call>
auto make(ops::Engine& engine, const Call& call, std::string_view function = __builtin_FUNCTION()) {
  return engine.trace() != nullptr ? make_traced(engine, call, function) : make_untraced(engine, call);
}

template <class Call>
auto make(const Group& group, const Call& call, std::string_view function = __builtin_FUNCTION()) {
  return make(engine_of(group), call, function);
}

}  // namespace peerloom
