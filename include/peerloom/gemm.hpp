#pragma once

#include <memory>
#include <optional>
#include <string>

#include "peerloom/device.hpp"
#include "peerloom/export.hpp"
#include "peerloom/gemm_options.hpp"
#include "peerloom/options.hpp"

namespace peerloom {

/// A plan for matrix products of any shape on one device. Copies share it, and any thread may use it.
class PEERLOOM_API Gemm {
 public:
  /// Compiles nothing. Of `Options`, only the cache, the tuning, the timeout and the log count here.
  explicit Gemm(const Device& device, const GemmOptions& plan = {}, const Options& options = {});

  /// With a stream it is enqueued. Without, or if an operand is in host memory that the device cannot reach,
  /// it returns when it is done.
  void operator()(const Product& product, std::optional<Stream> stream = {}) const;

  // These two are for the kernel of operands like `example`'s, whose pointers may be null; without one, of
  // large row-major matrices. The CPU backend has no kernel.

  /// Loads it now, and not in the first call. As for a `Bundle`, a load waits for the process's groups.
  void compile(const std::optional<Product>& example = {}) const;
  std::string source(const std::optional<Product>& example = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace peerloom
