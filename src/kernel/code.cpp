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

backend::Module Code::load_now(backend::Accelerator& device, const DiskCache& disk,
                               const std::string& name) const {
  const std::string native_target = device.native_target();
  if (native_target.empty()) return device.load(binary_, {});

  const Digest key = Digest(digest_).add(native_target);
  const auto load_with = [&](std::string_view native_code) {
    backend::Module module = device.load(binary_, native_code);
    if (!module.native_code.empty()) disk.store(key, {name, native_target}, module.native_code);
    return module;
  };
  if (const auto native_code = disk.find(key)) return load_with(*native_code);
  const DiskCache::Turn turn = disk.take_turn(key);
  return load_with(disk.find(key).value_or(""));
}

}  // namespace peerloom::kernel
