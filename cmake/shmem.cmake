# The library needs no SHMEM to build, and links none. What is found here is what it loads unless the program or
# LD_LIBRARY_PATH has another, and what the tests use.
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
foreach(package OpenSHMEM NVSHMEM ISHMEM)
  find_package(${package} MODULE QUIET)
endforeach()
set_property(SOURCE src/group/shmem/api.cpp PROPERTY COMPILE_DEFINITIONS
             PEERLOOM_OPENSHMEM_LIBRARY="$<$<BOOL:${OpenSHMEM_LIBRARY}>:${OpenSHMEM_LIBRARY}>"
             PEERLOOM_NVSHMEM_LIBRARY="$<$<BOOL:${NVSHMEM_LIBRARY}>:${NVSHMEM_LIBRARY}>")
