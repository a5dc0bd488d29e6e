#include "group/shmem/api.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/library.hpp"
#include "base/settings.hpp"
#include "group/shmem/program_end.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group::shmem {
namespace {

std::atomic<const detail::IshmemCalls*> offered_ishmem = nullptr;

struct Search {
  std::string_view name;
  const char* file;
  /// Every build of the library has it.
  const char* symbol;
  /// What CMake found, if anything.
  const char* configured;
  std::string_view advice;
};

/// The program's own copy comes first, since that is the one with its memory. Then, as with a run path, the
/// user's choice goes before the build's, and that before the system's.
std::vector<std::string> candidates(const Search& search) {
  if (::dlsym(RTLD_DEFAULT, search.symbol) != nullptr) return {""};  // The program and all that it links.
  if (::dlopen(search.file, RTLD_LAZY | RTLD_NOLOAD) != nullptr) return {search.file};
  std::error_code absent;
  std::istringstream folders(read_variable("LD_LIBRARY_PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::filesystem::exists(std::filesystem::path(folder) / search.file, absent) && !folder.empty())
      return {search.file};
  }
  return {std::filesystem::exists(search.configured, absent) ? search.configured : search.file};
}

Library open(const Search& search) { return {search.name, candidates(search), search.advice}; }

template <class Signature>
Signature* entry(const Library& library, const std::string& name) {
  return reinterpret_cast<Signature*>(library.find(name.c_str()));
}

detail::ShmemCalls bind(const Library& library, const std::string& prefix, const char* finalize) {
  detail::ShmemCalls calls;
  const auto find = [&]<class Signature>(Signature*& call, const std::string& name) {
    call = entry<Signature>(library, name);
  };
  find(calls.my_pe, prefix + "my_pe");
  find(calls.n_pes, prefix + "n_pes");
  find(calls.align, prefix + "align");
  find(calls.free, prefix + "free");
  find(calls.ptr, prefix + "ptr");
  find(calls.finalize, finalize);
  return calls;
}

std::string origin_of(const detail::ShmemCalls& calls) {
  Dl_info symbol{};
  return ::dladdr(reinterpret_cast<void*>(calls.my_pe), &symbol) != 0 ? symbol.dli_fname : "the program";
}

void check(int status, std::string_view call) {
  if (status != 0) throw Unavailable(fmt::format("{} failed with status {}", call, status));
}

auto phase_by(QueryInitialized* query) {
  return [query] {
    int initialized = 0;
    query(&initialized);
    return initialized != 0 ? Phase::running : Phase::fresh;
  };
}

auto start_by(InitThread* init, std::string_view call) {
  return [init, call](const nvidia::UniqueId& /*id*/, int /*rank*/, int /*size*/) {
    int provided = 0;
    check(init(thread_multiple, &provided), call);
  };
}

/// Before version 1.6 the standard has no way to ask, and any other call is undefined until start-up.
std::function<Phase()> openshmem_phase(const Library& library) {
  if (library.has("shmem_query_initialized"))
    return phase_by(entry<QueryInitialized>(library, "shmem_query_initialized"));
  if (!library.has("oshmem_shmem_initialized")) {
    throw Unavailable(
        "this OpenSHMEM cannot say whether it has been initialised: it must be Open MPI's, or have version "
        "1.6's shmem_query_initialized");
  }
  return [initialized = static_cast<const bool*>(library.find("oshmem_shmem_initialized")),
          mpi_finalized = entry<int(int*)>(library, "MPI_Finalized")] {
    if (*initialized) return Phase::running;
    int ended = 0;
    mpi_finalized(&ended);
    return ended != 0 ? Phase::ended : Phase::fresh;
  };
}

Api load_openshmem() {
  const Search search{"OpenSHMEM", "liboshmem.so.40", "shmem_my_pe", PEERLOOM_OPENSHMEM_LIBRARY,
                      "install Open MPI with OpenSHMEM, and put its libraries in LD_LIBRARY_PATH"};
  const Library library = open(search);
  if (library.has("oshmem_shmem_init")) bind_program_end(library.find("oshmem_shmem_init"));
  const detail::ShmemCalls calls = bind(library, "shmem_", "shmem_finalize");
  auto* const accessible = entry<AddressAccessible>(library, "shmem_addr_accessible");
  return {.name = search.name,
          .origin = origin_of(calls),
          .size_variable = "SHMEM_SYMMETRIC_SIZE",
          .calls = calls,
          .phase = openshmem_phase(library),
          .start = start_by(entry<InitThread>(library, "shmem_init_thread"), "shmem_init_thread"),
          .holds = [=](const void* address) { return accessible(address, calls.my_pe()) != 0; }};
}

Api load_nvshmem() {
  const Search search{"NVSHMEM", "libnvshmem_host.so.3", "nvshmem_my_pe", PEERLOOM_NVSHMEM_LIBRARY,
                      "install NVSHMEM 3, and put its libraries in LD_LIBRARY_PATH"};
  const Library library = open(search);
  // The plain nvshmem_init and nvshmem_finalize are inline, and need the static library of device code.
  const detail::ShmemCalls calls = bind(library, "nvshmem_", "nvshmemx_hostlib_finalize");
  auto* const status = entry<nvidia::InitStatus>(library, "nvshmemx_init_status");
  auto* const get_id = entry<nvidia::GetUniqueId>(library, "nvshmemx_get_uniqueid");
  auto* const init = entry<nvidia::Init>(library, "nvshmemx_hostlib_init_attr");
  const auto make_id = [get_id](bool one_host) {
    if (one_host) default_variable("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo");
    nvidia::UniqueId id;
    check(get_id(&id), "nvshmemx_get_uniqueid");
    return id;
  };
  const auto start = [init, status](const nvidia::UniqueId& id, int rank, int size) {
    nvidia::Attributes attributes{.id = &id, .rank = rank, .size = size};
    check(init(nvidia::with_unique_id, &attributes), "nvshmemx_hostlib_init_attr");
    // It reports success, tries again in the next call, and then ends the process.
    if (status() <= nvidia::only_bootstrapped)
      throw Unavailable("NVSHMEM could not set up the GPU; NVSHMEM_DEBUG=INFO shows why");
  };
  return {.name = search.name,
          .origin = origin_of(calls),
          .size_variable = "NVSHMEM_SYMMETRIC_SIZE",
          .calls = calls,
          .phase = [status] { return status() == nvidia::not_initialized ? Phase::fresh : Phase::running; },
          .make_id = make_id,
          .start = start,
          .holds = [calls](const void* address) { return calls.ptr(address, calls.my_pe()) != nullptr; },
          .growth = std::size_t{512} << 20};  // The default of NVSHMEM_CUMEM_GRANULARITY.
}

Api load_ishmem() {
  const detail::IshmemCalls* offer = offered_ishmem.load();
  if (offer == nullptr) {
    throw Unavailable(
        "cannot load Intel SHMEM, which is a static library: the program must link it, and include "
        "<peerloom/ishmem.hpp>");
  }
  return {.name = "Intel SHMEM",
          .origin = origin_of(offer->calls),
          .size_variable = "ISHMEM_SYMMETRIC_SIZE",
          .calls = offer->calls,
          .phase = phase_by(offer->query_initialized),
          .start = start_by(offer->init_thread, "ishmem_init_thread")};
}

}  // namespace

Backend backend_of(Heap heap) {
  return heap == Heap::nvshmem ? Backend::cuda : heap == Heap::ishmem ? Backend::sycl : Backend::cpu;
}

Api load(Heap heap) {
  return heap == Heap::nvshmem ? load_nvshmem() : heap == Heap::ishmem ? load_ishmem() : load_openshmem();
}

}  // namespace peerloom::group::shmem

bool peerloom::detail::offer_ishmem(const IshmemCalls* calls) noexcept {
  group::shmem::offered_ishmem.store(calls);
  return true;
}
