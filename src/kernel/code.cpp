#include "kernel/code.hpp"

#include "kernel/format.hpp"

namespace peerloom::kernel {

Code::Code(std::string target, backend::Binary binary)
    : target_(std::move(target)),
      binary_(std::move(binary)),
      digest_(Digest::of(Writer().text(target_).binary(binary_).fields())) {}

const std::vector<backend::Kernel>* Code::loaded(const backend::Accelerator& device) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(&device);
  return found == kernels_.end() ? nullptr : &found->second;
}

std::span<const backend::Kernel> Code::load(backend::Accelerator& device, const Gate& gate,
                                            const DiskCache& disk, const std::string& name) {
  // Another thread may load it meanwhile, and then keep the device busy with it.
  while (loaded(device) == nullptr) {
    gate(device, [&] {
      const std::scoped_lock lock(mutex_);
      if (!kernels_.contains(&device)) kernels_.emplace(&device, load_now(device, disk, name).kernels);
    });
  }
  return *loaded(device);
}

backend::Module Code::load_now(backend::Accelerator& device, const DiskCache& disk, const std::string& name) {
  const std::string native_target = device.native_target();
  if (native_target.empty()) return device.load(binary_, {});

  const Digest key = Digest(digest_).add(native_target);
  std::string& native_code = native_codes_[native_target];
  const auto is_known = [&] {
    if (native_code.empty()) native_code = disk.find(key).value_or("");
    return !native_code.empty();
  };
  const auto load = [&] {
    backend::Module module = device.load(binary_, native_code);
    if (!module.native_code.empty()) {
      native_code = module.native_code;
      disk.store(key, {name, native_target}, native_code);
    }
    return module;
  };
  if (!is_known()) {
    // Only the one that translates keeps its turn: those that waited for it load side by side.
    const DiskCache::Turn turn = disk.take_turn(key);
    if (!is_known()) return load();
  }
  return load();
}

}  // namespace peerloom::kernel
