# Finds an OpenSHMEM library, under OpenSHMEM_ROOT first. Sets OpenSHMEM_FOUND, OpenSHMEM_LIBRARY and, if it is
# there, OpenSHMEM_LAUNCHER. Defines OpenSHMEM::OpenSHMEM.
find_program(OpenSHMEM_LAUNCHER oshrun)
# The library must be the launcher's own.
set(prefix "")
if(OpenSHMEM_LAUNCHER)
  cmake_path(GET OpenSHMEM_LAUNCHER PARENT_PATH prefix)
  cmake_path(GET prefix PARENT_PATH prefix)
endif()
find_library(OpenSHMEM_LIBRARY NAMES oshmem sma NAMES_PER_DIR HINTS ${prefix}/lib)
find_path(OpenSHMEM_INCLUDE_DIR shmem.h HINTS ${prefix}/include
          PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OpenSHMEM REQUIRED_VARS OpenSHMEM_LIBRARY OpenSHMEM_INCLUDE_DIR)
if(OpenSHMEM_FOUND AND NOT TARGET OpenSHMEM::OpenSHMEM)
  add_library(OpenSHMEM::OpenSHMEM SHARED IMPORTED)
  set_target_properties(OpenSHMEM::OpenSHMEM PROPERTIES IMPORTED_LOCATION ${OpenSHMEM_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${OpenSHMEM_INCLUDE_DIR})
endif()
