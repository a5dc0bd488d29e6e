#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "backend/compiler.hpp"
#include "backend/device.hpp"
#include "kernel/disk_cache.hpp"

namespace peerloom::kernel {

/// Decides when a device may load, since a load waits for running kernels and holds up launches. It calls
/// `load` if the moment is safe. Otherwise it pauses, and is asked again; it throws if no such moment will
/// come.
using Gate = std::function<void(backend::Accelerator& device, const std::function<void()>& load)>;

/// A binary for one target, which is loaded at most once on each device. Any thread may use it.
class Code {
 public:
  Code(std::string target, backend::Binary binary);

  const std::string& target() const { return target_; }
  const backend::Binary& binary() const { return binary_; }
  const Digest& digest() const { return digest_; }

  /// The device's kernels, in the order of the binary's. `name` labels what the disk cache keeps of the load.
  std::span<const backend::Kernel> load(backend::Accelerator& device, const Gate& gate, const DiskCache& disk,
                                        const std::string& name);

 private:
  const std::vector<backend::Kernel>* loaded(const backend::Accelerator& device);
  backend::Module load_now(backend::Accelerator& device, const DiskCache& disk, const std::string& name);

  std::string target_;
  backend::Binary binary_;
  Digest digest_;
  std::mutex mutex_;
  std::map<const backend::Accelerator*, std::vector<backend::Kernel>> kernels_;
  /// By native target, so that devices which are alike share a translation even with no disk cache.
  std::map<std::string, std::string> native_codes_;
};

}  // namespace peerloom::kernel
