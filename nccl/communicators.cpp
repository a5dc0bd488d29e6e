// The entry points that make, query and end communicators.

#include <fmt/core.h>

#include "base/settings.hpp"
#include "batch.hpp"
#include "devices.hpp"
#include "group/environment.hpp"

namespace peerloom::nccl {
namespace {

struct Wishes {
  bool blocking = true;
  std::optional<int> max_blocks{};
};

Wishes wishes_of(const Config* config) {
  if (config == nullptr) return {};
  constexpr std::size_t oldest_bytes = offsetof(Config, cluster_size);
  if (config->magic != config_magic || config->size < oldest_bytes)
    throw InvalidArgument("the configuration was not initialised with NCCL_CONFIG_INITIALIZER");
  if (config->blocking != undefined && config->blocking != 0 && config->blocking != 1)
    throw InvalidArgument(fmt::format("the configuration's `blocking` is 0 or 1, not {}", config->blocking));
  Wishes wishes{config->blocking != 0};
  if (config->size < sizeof(Config) || config->most_blocks == undefined) return wishes;
  if (config->most_blocks < 1)
    throw InvalidArgument(fmt::format("the configuration's maxCTAs cannot be {}", config->most_blocks));
  wishes.max_blocks = config->most_blocks;
  return wishes;
}

Comm start(const Id& id, int rank, int size, const Device& device, const Wishes& wishes) {
  constexpr int most_ranks = 64;
  if (size < 1 || size > most_ranks)
    throw InvalidArgument(fmt::format("a communicator has 1 to {} ranks, not {}", most_ranks, size));
  if (rank < 0 || rank >= size)
    throw InvalidArgument(fmt::format("there is no rank {} among {}", rank, size));
  return Communicator::start(
      id, rank, size, device,
      {.backend = device.backend(), .device = device.index(), .max_blocks = wishes.max_blocks});
}

/// A communicator that could not join is gone.
void await(Comm& comm) {
  try {
    Communicator::Use(comm)->group();
  } catch (const Aborted&) {
    throw;
  } catch (...) {
    Communicator::end(std::exchange(comm, nullptr), true);
    throw;
  }
}

Result init(const char* call, Comm* out, int size, const Id* id, int rank, const Config* config) {
  Wishes wishes;
  const Result result = batchable(call, [&](Batch* batch) {
    Comm& comm = given(out, "the place for the communicator") = nullptr;
    wishes = wishes_of(config);
    comm = start(given(id, "the list of ids"), rank, size, current_device(), wishes);
    if (!wishes.blocking && batch != nullptr) batch->note_joining();
    if (!wishes.blocking) return;
    if (batch == nullptr) return await(comm);
    batch->add_meeting(comm, [made = comm] { Communicator::Use(made)->group(); });
  });
  return result == Result::success && !wishes.blocking && Batch::current() == nullptr ? Result::in_progress
                                                                                      : result;
}

/// Now, or when the group ends.
Result when_done(const char* call, Comm comm, const std::function<void()>& ending) {
  return batchable(call, [&](Batch* batch) {
    std::ignore = Communicator::Use(comm);
    batch != nullptr ? batch->add_ending(ending) : ending();
  });
}

}  // namespace

Result ncclGetVersion(int* code) {
  return guarded(__func__, [&] { given(code, "the place for the version") = version; });
}

Result ncclGetUniqueId(Id* id) {
  return guarded(__func__, [&] {
    // Rank 0 listens on the network only if the job may need that.
    const bool one_host =
        group::read_launch().hosts == group::Launch::Hosts::one && !read_variable("PEERLOOM_SECRET");
    given(id, "the place for the id") = one_host ? Id::create() : Id::create_for_hosts();
  });
}

Result ncclCommInitRank(Comm* comm, int size, Id id, int rank) {
  return init(__func__, comm, size, &id, rank, nullptr);
}

Result ncclCommInitRankConfig(Comm* comm, int size, Id id, int rank, const Config* config) {
  return init(__func__, comm, size, &id, rank, config);
}

Result ncclCommInitRankScalable(Comm* comm, int size, int rank, int id_count, const Id* ids,
                                const Config* config) {
  if (id_count >= 1) return init(__func__, comm, size, ids, rank, config);
  return batchable(__func__, [&](Batch* /*batch*/) {
    throw InvalidArgument(fmt::format("it needs an id or more, not {}", id_count));
  });
}

Result ncclCommInitAll(Comm* comms, int count, const int* devices) {
  return guarded(__func__, [&] {
    given(comms, "the place for the communicators");
    if (count < 1) throw InvalidArgument(fmt::format("it needs a device or more, not {}", count));
    const Backend backend = current_device().backend();
    std::vector<Device> chosen;
    for (int rank = 0; rank < count && rank <= 64; ++rank) {
      const int index = backend == Backend::cpu ? 0 : devices != nullptr ? devices[rank] : rank;
      if (index < 0 || index >= Device::count(backend))
        throw InvalidArgument(fmt::format("there is no device {}", index));
      chosen.emplace_back(backend, index);
    }
    const Id id = Id::create();
    std::vector<Comm> made;
    try {
      for (const Device& device : chosen)
        made.push_back(start(id, static_cast<int>(made.size()), count, device, {}));
      for (Comm comm : made) Communicator::Use(comm)->group();
    } catch (...) {
      for (Comm comm : made) Communicator::end(comm, true);
      throw;
    }
    std::ranges::copy(made, comms);
  });
}

Result ncclCommSplit(Comm comm, int color, int key, Comm* part, const Config* config) {
  return batchable(__func__, [&](Batch* batch) {
    std::ignore = Communicator::Use(comm);
    given(part, "the place for the communicator") = nullptr;
    wishes_of(config);
    if (color < no_color)
      throw InvalidArgument(fmt::format("a colour is NCCL_SPLIT_NOCOLOR or at least 0, not {}", color));
    const auto split = [=] {
      if (std::optional<Group> group = Communicator::Use(comm)->group().split(color, key))
        *part = Communicator::adopt(std::move(*group));
    };
    batch != nullptr ? batch->add_meeting(comm, split) : split();
  });
}

Result ncclCommShrink(Comm comm, const int* excluded, int count, Comm* survivors, const Config* config,
                      int flags) {
  return batchable(__func__, [&](Batch* batch) {
    const Communicator::Use use(comm);
    given(survivors, "the place for the communicator") = nullptr;
    wishes_of(config);
    if (count < 0) throw InvalidArgument(fmt::format("it cannot exclude {} ranks", count));
    if (count > 0) given(excluded, "the list of ranks");
    if (flags != 0 && flags != shrink_abort)
      throw InvalidArgument(
          fmt::format("the flags are NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT, not {}", flags));
    const std::vector<int> ranks(excluded, excluded + count);
    // Before the parent is aborted, so that a refused call does nothing.
    for (const int rank : ranks) {
      if (rank < 0 || rank >= use->size() || rank == use->rank())
        throw InvalidArgument(
            fmt::format("rank {} of {} cannot exclude rank {}", use->rank(), use->size(), rank));
    }
    const auto shrink = [=] {
      const Communicator::Use parent(comm);
      if (flags == shrink_abort) parent->group().abort("it called ncclCommShrink with NCCL_SHRINK_ABORT");
      *survivors = Communicator::adopt(parent->group().shrink(ranks));
      parent->shrunk = true;
    };
    batch != nullptr ? batch->add_meeting(comm, shrink) : shrink();
  });
}

Result ncclCommFinalize(Comm comm) {
  if (comm == nullptr) return Result::success;
  return when_done(__func__, comm, [comm] { Communicator::Use(comm)->group().synchronize(); });
}

Result ncclCommDestroy(Comm comm) {
  if (comm == nullptr) return Result::success;
  return when_done(__func__, comm, [comm] { Communicator::end(comm, false); });
}

Result ncclCommAbort(Comm comm) {
  if (comm == nullptr) return Result::success;
  return guarded(__func__, [&] { Communicator::end(comm, true); });
}

Result ncclCommGetAsyncError(Comm comm, Result* state) {
  const char* const call = __func__;
  return guarded(call, [&] {
    const Communicator::Use use(comm);
    given(state, "the place for the state") =
        guarded(call, [&] { return use->poll() ? Result::success : Result::in_progress; });
  });
}

Result ncclCommCount(Comm comm, int* size) {
  return guarded(__func__, [&] { given(size, "the place for the count") = Communicator::Use(comm)->size(); });
}

Result ncclCommUserRank(Comm comm, int* rank) {
  return guarded(__func__, [&] { given(rank, "the place for the rank") = Communicator::Use(comm)->rank(); });
}

Result ncclCommCuDevice(Comm comm, int* device) {
  return guarded(__func__, [&] {
    given(device, "the place for the device") = Communicator::Use(comm)->device().index();
  });
}

}  // namespace peerloom::nccl
