#pragma once

/// The kernels that are not generated.
namespace peerloom::execute {

inline constexpr const char* transfer_source = "#include \"peerloom/device/detail/transfer.hpp\"\n";
inline constexpr const char* transfer_kernel_name = "run_transfer";
inline constexpr const char* exchange_source = "#include \"peerloom/device/detail/exchange.hpp\"\n";
inline constexpr const char* exchange_kernel_name = "run_exchange";
inline constexpr const char* short_halo_source = "#include \"peerloom/device/detail/halo_tasks.hpp\"\n";
inline constexpr const char* halo_source =
    "#include \"peerloom/device/detail/halo.hpp\"\nPEERLOOM_HALO_KERNEL(false)\n";
inline constexpr const char* halo_adjoint_source =
    "#include \"peerloom/device/detail/halo.hpp\"\nPEERLOOM_HALO_KERNEL(true)\n";
inline constexpr const char* halo_kernel_name = "run_halo";

/// Goes before any source of the library's, for a device that runs them with one thread a block.
inline constexpr const char* lone_thread_preamble = "#define PEERLOOM_LONE_THREAD\n";

}  // namespace peerloom::execute
