#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "peerloom/argument.hpp"
#include "peerloom/device.hpp"
#include "peerloom/device/peers.hpp"
#include "peerloom/export.hpp"
#include "peerloom/grid.hpp"
#include "peerloom/options.hpp"
#include "peerloom/source.hpp"

namespace peerloom {

/// A kernel of a bundle, on all of the bundle's devices. It is valid until the process ends.
class PEERLOOM_API Kernel {
 public:
  const std::string& name() const noexcept;

  /// With a stream, which must be the device's, it is enqueued; without, this returns when it is done.
  /// Throws an `InvalidArgument` if the device is not the bundle's, or the arguments do not fit.
  /// A kernel that waits for other ranks goes through `Group::launch` instead.
  void launch(const Device& device, const Grid& grid, Arguments arguments,
              std::optional<Stream> stream = {}) const;

 private:
  friend struct Bundles;
  struct State;
  explicit Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A source, compiled for a set of devices of one backend and loaded on them. Copies share it, and any thread
/// may use it. Of `Options`, only the cache, the timeout and the log count here.
///
/// A load waits until no group of the process has work running on the device. Ranks therefore load the
/// kernels that wait for each other with `Group::load`, which all of them call before any launches.
class PEERLOOM_API Bundle {
 public:
  /// Compiles once for each kind of device, unless the cache has it. Throws `CompileError`.
  static Bundle build(const Source& source, const std::vector<Device>& devices, const Options& options = {});
  /// Compiles ahead of time for targets such as "sm_90", with no device. See `load`.
  static Bundle build_for_targets(const Source& source, Backend backend,
                                  const std::vector<std::string>& targets, const Options& options = {});

  /// The binaries, to be loaded where there is no compiler. The file appears whole or not at all.
  void save(const std::string& path) const;
  std::string to_bytes() const;
  /// What was saved, for no device yet. Throws an `InvalidArgument` if it is cut short or damaged.
  /// It is code, so take it only from where you would take a program.
  static Bundle from_file(const std::string& path);
  static Bundle from_bytes(std::string_view bytes);

  /// A bundle of the same binaries for these devices, each of which must be able to run one.
  [[nodiscard]] Bundle load(const std::vector<Device>& devices, const Options& options = {}) const;

  /// By its name in the source, with its namespace, or as `Source::instantiations` has it.
  Kernel kernel(std::string_view name) const;
  std::vector<std::string> kernel_names() const;

  Backend backend() const noexcept;
  /// In the order of their indices.
  std::vector<Device> devices() const;
  std::vector<std::string> targets() const;
  /// For tools such as a disassembler: a cubin, PTX or SPIR-V. It lasts as long as the bundle.
  std::string_view binary(std::string_view target) const;
  /// The compiler's warnings.
  std::string log() const;
  Origin origin() const noexcept;

 private:
  friend struct Bundles;
  struct State;
  explicit Bundle(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace peerloom
