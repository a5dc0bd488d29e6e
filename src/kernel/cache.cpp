#include "kernel/cache.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>

#include "base/names.hpp"
#include "base/text.hpp"
#include "kernel/format.hpp"
#include "kernel/includes.hpp"
#include "kernel/source.hpp"

namespace peerloom::kernel {

struct Cache::Compiled {
  std::shared_ptr<Code> code;
  Origin origin;
};

/// All that is made of one source while the files that it includes stay the same.
struct Cache::Family {
  Digest source;
  Includes includes;
  /// By target. Both are under the cache's lock.
  std::map<std::string, std::shared_future<std::shared_ptr<Code>>> codes{};
  /// No build's devices cover another's.
  std::vector<std::shared_ptr<const Build>> builds{};
};

namespace {

template <Backend Which>
Cache& cache_of() {
  // Never destroyed: its kernels are in use until the process ends.
  static Cache& cache = *new Cache(Which, backend::compiler(Which), [](int index) -> backend::Accelerator& {
    return *backend::open(Which, index).accelerator();
  });
  return cache;
}

/// Of what the library adds to each source.
const Digest& library_digest() {
  static const Digest digest = [] {
    Digest all = Digest::of(PEERLOOM_VERSION);
    for (const Source::Header& header : device_headers()) all.add(header.name).add(header.text);
    return all;
  }();
  return digest;
}

std::string own_release() { return fmt::format("{} ({:.12})", PEERLOOM_VERSION, library_digest().hex()); }

std::shared_ptr<Build> new_build(Backend backend, const Source& source, const Includes& includes) {
  return std::make_shared<Build>(
      Build{backend, source.name, includes.uses_device_headers() ? own_release() : ""});
}

void hold(Build& build, const std::shared_ptr<Code>& code) {
  if (std::ranges::find(build.codes, code) == build.codes.end()) build.codes.push_back(code);
}

void place(Build& build, backend::Accelerator& device, const std::shared_ptr<Code>& code, const Gate& gate,
           const DiskCache& disk) {
  const auto index = static_cast<std::size_t>(device.index());
  hold(build, code);
  build.devices.add(device.index());
  build.placements.resize(std::max(build.placements.size(), index + 1));
  build.placements[index] = {&device, code.get(), code->load(device, gate, disk, build.name)};
}

/// The device's own target, or else the first that it runs.
std::shared_ptr<Code> best_for(const backend::Accelerator& device, const Bundle& bundle) {
  const auto codes = bundle.codes();
  auto best = std::ranges::find(codes, device.target(), &Code::target);
  if (best == codes.end())
    best = std::ranges::find_if(codes, [&](auto& code) { return device.runs(code->target()); });
  if (best != codes.end()) return *best;
  std::vector<std::string> targets(codes.size());
  std::ranges::transform(codes, targets.begin(), &Code::target);
  throw InvalidArgument(fmt::format("{} device {} needs a binary for {}, and the bundle of {} has {}",
                                    name_of(device.backend()), device.index(), device.target(),
                                    bundle.build->name, fmt::join(targets, ", ")));
}

void check_targets(std::span<const std::string> targets) {
  if (targets.empty() || targets.size() > most_targets)
    throw InvalidArgument(fmt::format("a bundle has 1 to {} targets, not {}", most_targets, targets.size()));
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  for (const std::string& target : targets) {
    if (target.empty() || !std::ranges::all_of(target, is_plain))
      throw InvalidArgument(fmt::format("{} is not a target, as sm_90 and spir64 are", quote(target)));
  }
}

}  // namespace

Cache& Cache::of(Backend backend) {
  if (backend == Backend::cuda) return cache_of<Backend::cuda>();
  if (backend == Backend::sycl) return cache_of<Backend::sycl>();
  throw Unavailable(fmt::format("the {} backend runs no kernels: use cuda or sycl", name_of(backend)));
}

Cache::Cache(Backend backend, backend::Compiler& compiler, Open open)
    : backend_(backend), compiler_(compiler), open_(std::move(open)) {}

std::shared_ptr<Cache::Family> Cache::current_family(const Digest& digest) {
  std::unique_lock lock(mutex_);
  const auto found = families_.find(digest);
  if (found == families_.end()) return nullptr;
  std::shared_ptr<Family> family = found->second;
  lock.unlock();
  if (family->includes.unchanged()) return family;
  lock.lock();
  if (const auto stale = families_.find(digest); stale != families_.end() && stale->second == family)
    families_.erase(stale);
  return nullptr;
}

std::shared_ptr<Cache::Family> Cache::family_of(const Source& source) {
  const Digest digest = digest_of(source);
  if (auto family = current_family(digest)) return family;
  check(source);
  auto family = std::make_shared<Family>(Family{digest, Includes(source)});
  if (!family->includes.complete()) return family;
  const std::scoped_lock lock(mutex_);
  return families_.try_emplace(digest, family).first->second;
}

std::shared_ptr<Code> Cache::intern(const std::shared_ptr<Code>& code) {
  const std::scoped_lock lock(mutex_);
  return codes_.try_emplace(code->digest(), code).first->second;
}

Cache::Compiled Cache::fetch(const Family& family, const Source& source, const std::string& target,
                             const DiskCache& disk) {
  const auto made = [&](backend::Binary binary, Origin origin) {
    return Compiled{intern(std::make_shared<Code>(target, std::move(binary))), origin};
  };
  const auto compile = [&] { return compiler_.compile(as_compiled(source), target); };
  if (!family.includes.complete()) return made(compile(), Origin::compiler);

  Digest key = library_digest();
  key.add(family.source).add(family.includes.digest()).add(compiler_.identity()).add(target);
  if (auto binary = disk.find_binary(key)) return made(std::move(*binary), Origin::disk);
  const DiskCache::Turn turn = disk.take_turn(key);
  if (auto binary = disk.find_binary(key)) return made(std::move(*binary), Origin::disk);
  backend::Binary binary = compile();
  // The compiler may have read a header that is newer than the key.
  if (family.includes.unchanged()) disk.store(key, {source.name, target}, Writer().binary(binary).fields());
  return made(std::move(binary), Origin::compiler);
}

Cache::Compiled Cache::compiled(Family& family, const Source& source, const std::string& target,
                                const DiskCache& disk) {
  std::promise<std::shared_ptr<Code>> promise;
  std::unique_lock lock(mutex_);
  const auto [slot, first] = family.codes.try_emplace(target, promise.get_future());
  const auto future = slot->second;
  lock.unlock();
  if (!first) return {future.get(), Origin::memory};
  try {
    Compiled result = fetch(family, source, target, disk);
    promise.set_value(result.code);
    return result;
  } catch (...) {
    // Those that are waiting share the error, and later ones try again.
    promise.set_exception(std::current_exception());
    lock.lock();
    family.codes.erase(target);
    throw;
  }
}

std::optional<Bundle> Cache::find(const Source& source, const DeviceSet& devices) {
  const std::shared_ptr<Family> family = current_family(digest_of(source));
  if (!family) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<const Build>& build : family->builds) {
    if (build->devices.covers(devices)) return Bundle{build, devices, Origin::bundle};
  }
  return std::nullopt;
}

Bundle Cache::build(const Source& source, const DeviceSet& devices, const Settings& settings,
                    const Gate& gate) {
  if (auto found = find(source, devices)) return *std::move(found);
  const std::shared_ptr<Family> family = family_of(source);
  const DiskCache disk(settings);
  const auto build = new_build(backend_, source, family->includes);
  Origin origin = Origin::memory;
  for (const int index : devices.indices()) {
    backend::Accelerator& device = open_(index);
    const Compiled result = compiled(*family, source, device.target(), disk);
    origin = std::max(origin, result.origin);
    place(*build, device, result.code, gate, disk);
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(family->builds, [&](const auto& older) { return devices.covers(older->devices); });
  family->builds.push_back(build);
  return {build, devices, origin};
}

Bundle Cache::build_for_targets(const Source& source, const std::vector<std::string>& targets,
                                const Settings& settings) {
  check_targets(targets);
  const std::shared_ptr<Family> family = family_of(source);
  const DiskCache disk(settings);
  const auto build = new_build(backend_, source, family->includes);
  Origin origin = Origin::memory;
  for (const std::string& target : targets) {
    const Compiled result = compiled(*family, source, target, disk);
    origin = std::max(origin, result.origin);
    hold(*build, result.code);
  }
  return {build, {}, origin};
}

Bundle Cache::load(const Bundle& bundle, const DeviceSet& devices, const Settings& settings,
                   const Gate& gate) {
  if (bundle.build->backend != backend_) {
    throw InvalidArgument(fmt::format("the bundle of {} is for {}, and cannot be loaded on {}",
                                      bundle.build->name, name_of(bundle.build->backend),
                                      devices.describe(backend_)));
  }
  const std::string& release = bundle.build->release;
  if (!release.empty() && release != own_release()) {
    throw InvalidArgument(
        fmt::format("the bundle of {} uses the device API of Peerloom {}, and this is {}: build it again",
                    bundle.build->name, release, own_release()));
  }
  const DiskCache disk(settings);
  const auto build = std::make_shared<Build>(Build{backend_, bundle.build->name, release});
  for (const int index : devices.indices()) {
    backend::Accelerator& device = open_(index);
    place(*build, device, intern(best_for(device, bundle)), gate, disk);
  }
  return {build, devices, bundle.origin};
}

}  // namespace peerloom::kernel
