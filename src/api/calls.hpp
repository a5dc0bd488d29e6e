#pragma once

#include "api/internals.hpp"

namespace peerloom {

inline ops::Engine& engine_of(const Group& group) { return Internals::engine(group); }

/// Makes a call. If the group has failed, the rank's kernels end before that is thrown: unwinding frees
/// buffers, and freeing does not wait for the kernels that use them.
template <class Call>
auto make(const Group& group, const Call& call) {
  ops::Engine& engine = engine_of(group);
  try {
    return call(engine);
  } catch (const GroupFailure&) {
    engine.finish();
    throw;
  }
}

}  // namespace peerloom
