# Finds Intel SHMEM's headers, under ISHMEM_ROOT first. Sets ISHMEM_FOUND, and defines ISHMEM::headers, which need
# SYCL's. The library is static, so it is the user's program that links it, through Intel's own CMake package.
find_path(ISHMEM_INCLUDE_DIR ishmemx.h PATHS /opt/intel/oneapi/ishmem/latest PATH_SUFFIXES include)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(ISHMEM REQUIRED_VARS ISHMEM_INCLUDE_DIR)
if(ISHMEM_FOUND AND NOT TARGET ISHMEM::headers)
  add_library(ISHMEM::headers INTERFACE IMPORTED)
  set_target_properties(ISHMEM::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${ISHMEM_INCLUDE_DIR})
endif()
