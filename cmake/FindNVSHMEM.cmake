# Finds NVSHMEM 3's host library, under NVSHMEM_ROOT or NVSHMEM_HOME first. Either may name nvidia/nvshmem of its
# Python wheel. Sets NVSHMEM_FOUND and NVSHMEM_LIBRARY, and defines NVSHMEM::host, whose headers need CUDA's.
find_library(NVSHMEM_LIBRARY libnvshmem_host.so.3 HINTS ENV NVSHMEM_HOME PATH_SUFFIXES lib nvshmem/13 nvshmem/12)
find_path(NVSHMEM_INCLUDE_DIR nvshmem_host.h HINTS ENV NVSHMEM_HOME PATH_SUFFIXES include nvshmem_13 nvshmem_12)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NVSHMEM REQUIRED_VARS NVSHMEM_LIBRARY NVSHMEM_INCLUDE_DIR)
if(NVSHMEM_FOUND AND NOT TARGET NVSHMEM::host)
  add_library(NVSHMEM::host SHARED IMPORTED)
  set_target_properties(NVSHMEM::host PROPERTIES IMPORTED_LOCATION ${NVSHMEM_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${NVSHMEM_INCLUDE_DIR})
endif()
