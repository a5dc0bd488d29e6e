#include "job.hpp"

#include <ATen/core/LegacyTypeDispatch.h>

namespace peerloom::adapter {

void Job::run(const Context& context) const {
  // As with PyTorch's own backends, autograd learns nothing of it.
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  try {
    body(context, *this);
  } catch (const c10::Error& error) {
    context.group.abort(error.what_without_backtrace());
    throw;
  } catch (const std::exception& error) {
    context.group.abort(error.what());
    throw;
  }
}

}  // namespace peerloom::adapter
