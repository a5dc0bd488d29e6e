#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "backend/device.hpp"
#include "tune/workspace.hpp"

namespace peerloom::tune {

/// One plan at one size, for a search that takes short samples of many in turns. Each function is collective,
/// and gives all ranks the same answer or the same error.
class Probe : public backend::Resource {
 public:
  /// Builds the plan's routine, and compiles its kernel if there is none yet.
  virtual void warm() = 0;
  /// Makes one call on fresh data.
  virtual Faults check() = 0;
  /// After `check`: times calls for about so long, and returns the microseconds of one.
  virtual double sample(double microseconds) = 0;
};

/// A plan as a call names it.
struct Numbered {
  std::uint16_t algorithm = 0;
  /// Otherwise it is checked on data whose sums are exact in any order.
  bool rank_order = true;
};

using MakeProbe = std::function<std::unique_ptr<Probe>(std::size_t bytes, Numbered plan)>;

}  // namespace peerloom::tune
