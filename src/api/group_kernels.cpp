// `Group`'s functions for the user's own kernels.

#include "api/bundles.hpp"
#include "api/calls.hpp"
#include "api/state.hpp"
#include "execute/device/loading.hpp"
#include "execute/device/station.hpp"
#include "execute/executor.hpp"
#include "kernel/cache.hpp"
#include "kernel/launch.hpp"

namespace peerloom {
namespace {

template <class From>
using Build = kernel::Bundle (kernel::Cache::*)(const From&, const kernel::DeviceSet&, const Settings&,
                                                const kernel::Gate&);

template <class From>
Bundle load_with(const Group& group, Build<From> build, const From& from) {
  return make(
      group,
      [&](ops::Engine& engine) {
        group::Member& member = engine.member();
        member.check();
        kernel::Cache& cache = kernel::Cache::of(engine.device().backend());
        return Bundles::wrap(
            execute::load_together(member, {.kind = group::Call::Kind::load}, [&](const kernel::Gate& gate) {
              return (cache.*build)(from, {engine.device().index()}, member.settings(), gate);
            }));
      },
      "load");
}

}  // namespace

Bundle Group::load(const Source& source) { return load_with(*this, &kernel::Cache::build, source); }
Bundle Group::load(const Bundle& bundle) {
  return load_with(*this, &kernel::Cache::load, Bundles::unwrap(bundle));
}

device::Peers Group::peers(const Window& window) {
  return make(*this, [&](ops::Engine& engine) {
    engine.member().check();
    execute::Station* station = engine.executor().station();
    if (station == nullptr) throw Unavailable("the cpu backend runs no kernels: use cuda or sycl");
    return station->tables.handle(station->identity(), window.state_ ? window.state_->region : nullptr);
  });
}

void Group::launch(const Kernel& kernel, const Grid& grid, const Arguments& arguments,
                   std::optional<Stream> stream) {
  make(*this, [&](ops::Engine& engine) {
    const backend::Device& own = engine.device();
    const kernel::Entry& entry =
        Bundles::checked_entry(kernel, own.backend(), own.index(), grid, arguments.all());
    // The device has a kernel, so it has a station.
    engine.executor().station()->enqueue(
        stream, execute::Lane::Order::stream,
        [&](Stream chosen, bool /*captured*/) { kernel::launch(entry, grid, arguments.all(), chosen); });
  });
}

}  // namespace peerloom
