#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "kernel/bundle.hpp"

namespace peerloom::kernel {

/// The bundles of one backend that a process has built, in front of the disk cache. Any thread may use it.
///
/// A source is compiled once per target, however many threads or processes ask at once, and a binary is
/// loaded once per device. Nothing is ever unloaded, since a graph may replay a kernel until the process
/// ends.
class Cache {
 public:
  using Open = std::function<backend::Accelerator&(int index)>;

  /// Throws `Unavailable` for a backend that runs no kernels.
  static Cache& of(Backend backend);
  Cache(Backend backend, backend::Compiler& compiler, Open open);

  /// A bundle of this source whose devices include these.
  std::optional<Bundle> find(const Source& source, const DeviceSet& devices);
  /// Finds one, or makes one and loads it on each device.
  Bundle build(const Source& source, const DeviceSet& devices, const Settings& settings, const Gate& gate);
  /// Needs no device.
  Bundle build_for_targets(const Source& source, const std::vector<std::string>& targets,
                           const Settings& settings);
  /// Loads on each device the binary that suits it best. It needs no compiler.
  Bundle load(const Bundle& bundle, const DeviceSet& devices, const Settings& settings, const Gate& gate);

 private:
  struct Family;
  struct Compiled;

  std::shared_ptr<Family> current_family(const Digest& digest);
  std::shared_ptr<Family> family_of(const Source& source);
  Compiled compiled(Family& family, const Source& source, const std::string& target, const DiskCache& disk);
  Compiled fetch(const Family& family, const Source& source, const std::string& target,
                 const DiskCache& disk);
  std::shared_ptr<Code> intern(const std::shared_ptr<Code>& code);

  Backend backend_;
  backend::Compiler& compiler_;
  Open open_;
  std::mutex mutex_;
  std::map<Digest, std::shared_ptr<Family>> families_;
  std::map<Digest, std::shared_ptr<Code>> codes_;
};

}  // namespace peerloom::kernel
