#include "peerloom/bundle.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "api/bundles.hpp"
#include "base/file.hpp"
#include "base/names.hpp"
#include "base/text.hpp"
#include "execute/device/loading.hpp"
#include "kernel/cache.hpp"
#include "kernel/launch.hpp"

namespace peerloom {
namespace {

kernel::DeviceSet set_of(const std::vector<Device>& devices) {
  if (devices.empty()) throw InvalidArgument("a bundle needs a device; Bundle::build_for_targets needs none");
  kernel::DeviceSet set;
  for (const Device& device : devices) {
    if (device.backend() != devices.front().backend()) {
      throw InvalidArgument(fmt::format("a bundle is for one backend, and these devices are of {} and {}",
                                        name_of(devices.front().backend()), name_of(device.backend())));
    }
    set.add(device.index());
  }
  return set;
}

Bundle read_bundle(std::string_view what, std::string_view bytes) {
  try {
    return Bundles::wrap(kernel::Bundle::from_bytes(bytes));
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(fmt::format("cannot read {}: {}", what, error.what()));
  }
}

}  // namespace

Bundle Bundles::wrap(kernel::Bundle bundle) {
  return Bundle(std::make_shared<Bundle::State>(Bundle::State{std::move(bundle)}));
}

Kernel Bundles::look_up(const kernel::Bundle& bundle, std::string_view name) {
  const auto state = std::make_shared<Kernel::State>(Kernel::State{std::string(name), bundle, {}});
  if (bundle.devices.empty()) bundle.position_of(name, *bundle.build->codes.front());
  for (const int index : bundle.devices.indices()) {
    state->entries.resize(index + 1);
    state->entries.back() = bundle.entry(name, index);
  }
  return Kernel(state);
}

const kernel::Entry& Bundles::checked_entry(const Kernel& kernel, Backend backend, int device,
                                            const Grid& grid, std::span<const Argument> arguments) {
  const auto& [name, bundle, entries] = *kernel.state_;
  if (backend != bundle.build->backend || !bundle.devices.holds(device)) [[unlikely]] {
    throw InvalidArgument(fmt::format(
        "kernel {} cannot be launched on {} device {}: its bundle is for {}", name, name_of(backend), device,
        bundle.devices.empty() ? "no device yet; see Bundle::load"
                               : bundle.devices.describe(bundle.build->backend)));
  }
  kernel::check_launch(*entries[device].signature, grid, arguments);
  return entries[device];
}

const std::string& Kernel::name() const noexcept { return state_->name; }

void Kernel::launch(const Device& device, const Grid& grid, Arguments arguments,
                    std::optional<Stream> stream) const {
  const kernel::Entry& entry =
      Bundles::checked_entry(*this, device.backend(), device.index(), grid, arguments.all());
  kernel::launch(entry, grid, arguments.all(), stream.value_or(Stream{}));
  if (!stream) entry.device->synchronize(Stream{});
}

Bundle Bundle::build(const Source& source, const std::vector<Device>& devices, const Options& options) {
  const kernel::DeviceSet set = set_of(devices);
  kernel::Cache& cache = kernel::Cache::of(devices.front().backend());
  // A hit does not wait for the environment to be read.
  if (auto found = cache.find(source, set)) return Bundles::wrap(*std::move(found));
  const Settings settings = resolve(options);
  return Bundles::wrap(cache.build(source, set, settings, execute::gate_with_timeout(settings.timeout)));
}

Bundle Bundle::build_for_targets(const Source& source, Backend backend,
                                 const std::vector<std::string>& targets, const Options& options) {
  return Bundles::wrap(kernel::Cache::of(backend).build_for_targets(source, targets, resolve(options)));
}

void Bundle::save(const std::string& path) const { write_file(path, to_bytes()); }
std::string Bundle::to_bytes() const { return state_->to_bytes(); }
Bundle Bundle::from_file(const std::string& path) { return read_bundle(path, read_file(path)); }
Bundle Bundle::from_bytes(std::string_view bytes) { return read_bundle("the bundle", bytes); }

Bundle Bundle::load(const std::vector<Device>& devices, const Options& options) const {
  const kernel::DeviceSet set = set_of(devices);
  const Settings settings = resolve(options);
  return Bundles::wrap(kernel::Cache::of(devices.front().backend())
                           .load(*state_, set, settings, execute::gate_with_timeout(settings.timeout)));
}

Kernel Bundle::kernel(std::string_view name) const { return Bundles::look_up(*state_, name); }

std::vector<std::string> Bundle::kernel_names() const {
  std::vector<std::string> names;
  for (const auto& code : state_->codes()) {
    for (const backend::Signature& signature : code->binary().kernels) names.push_back(signature.name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Backend Bundle::backend() const noexcept { return state_->build->backend; }

std::vector<Device> Bundle::devices() const {
  std::vector<Device> all;
  for (const int index : state_->devices.indices()) all.emplace_back(backend(), index);
  return all;
}

std::vector<std::string> Bundle::targets() const {
  std::vector<std::string> all;
  for (const auto& code : state_->codes()) all.push_back(code->target());
  return all;
}

std::string_view Bundle::binary(std::string_view target) const {
  for (const auto& code : state_->codes()) {
    if (code->target() == target) return code->binary().code;
  }
  throw InvalidArgument(fmt::format("the bundle of {} has no binary for {}; it has {}", state_->build->name,
                                    quote(target), fmt::join(targets(), ", ")));
}

std::string Bundle::log() const {
  std::string all;
  for (const auto& code : state_->codes()) {
    if (all.find(code->binary().log) == std::string::npos) all += code->binary().log;
  }
  return all;
}

Origin Bundle::origin() const noexcept { return state_->origin; }

}  // namespace peerloom
