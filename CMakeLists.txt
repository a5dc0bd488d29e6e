cmake_minimum_required(VERSION 3.22...3.28)
project(peerloom VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Symmetric memory and collectives")

option(PEERLOOM_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(PEERLOOM_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(PEERLOOM_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(PEERLOOM_SANITIZERS "Also run the tests under sanitizers" OFF)
option(PEERLOOM_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
option(PEERLOOM_SYCL "Build the SYCL plug-in if DPC++ is found" ON)
option(PEERLOOM_FETCH "Fetch the dependencies that the system lacks" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)  # A layer compiles without waiting for those below it.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
find_program(PEERLOOM_CCACHE ccache)
if(PEERLOOM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${PEERLOOM_CCACHE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/embed_headers.cmake)
include(cmake/whole_library.cmake)

add_library(peerloom_warnings INTERFACE)
target_compile_options(peerloom_warnings INTERFACE -Wall -Wextra -Wpedantic -Wshadow
                       $<$<BOOL:${PEERLOOM_WARNINGS_AS_ERRORS}>:-Werror>)

# What all code that sees src/ is compiled with.
add_library(peerloom_internal INTERFACE)
target_include_directories(peerloom_internal INTERFACE include src ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(peerloom_internal INTERFACE PEERLOOM_VERSION="${PROJECT_VERSION}")
# Results are promised to the bit, so nothing is fused or reordered, whatever CMAKE_CXX_FLAGS holds.
target_compile_options(peerloom_internal INTERFACE -fno-fast-math -ffp-contract=off)
target_link_libraries(peerloom_internal INTERFACE peerloom_warnings fmt::fmt hwy::hwy Threads::Threads
                                                  ${CMAKE_DL_LIBS})

# One static library per folder of src/, each on top of the one before. scripts/check_layers.py reads this list.
set(PEERLOOM_LAYERS base plan algorithms backend kernel group execute ops tune api)
set(below peerloom_internal)
set(objects)
foreach(layer IN LISTS PEERLOOM_LAYERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/(backend/sycl|group/transport)/plugin/")  # See cmake/sycl.cmake and ucx.cmake.
  if(sources)
    add_library(peerloom_${layer} STATIC ${sources})
    target_link_libraries(peerloom_${layer} PUBLIC ${below})
    list(APPEND objects $<TARGET_OBJECTS:peerloom_${layer}>)
  else()
    add_library(peerloom_${layer} INTERFACE)
    target_link_libraries(peerloom_${layer} INTERFACE ${below})
  endif()
  set(below peerloom_${layer})
endforeach()
target_link_libraries(peerloom_plan PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(peerloom_kernel PRIVATE peerloom_xxhash)
add_library(peerloom_layers INTERFACE)
target_link_libraries(peerloom_layers INTERFACE ${below})

add_library(peerloom SHARED ${objects})
add_library(peerloom::peerloom ALIAS peerloom)
target_compile_features(peerloom PUBLIC cxx_std_20)
target_include_directories(peerloom PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(peerloom PRIVATE peerloom_internal)
target_link_options(peerloom PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                     LINKER:--no-undefined)
# Until 1.0, a minor version may change the binary interface.
set_target_properties(peerloom PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)

# The command uses src/tune, which the shared library hides, so it links to the layers themselves.
file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(peerloom_cli ${sources})
target_link_libraries(peerloom_cli PRIVATE peerloom_layers CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(peerloom_cli PROPERTIES OUTPUT_NAME peerloom)

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE src/base/library.cpp PROPERTY COMPILE_DEFINITIONS PEERLOOM_LIBRARIES_FROM_PROGRAMS="${libraries}")
include(cmake/sycl.cmake)
include(cmake/ucx.cmake)
include(cmake/shmem.cmake)
add_subdirectory(nccl)
include(cmake/install.cmake)
if(PEERLOOM_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(PEERLOOM_BUILD_TESTS OR PEERLOOM_BUILD_BENCHMARKS)
  include(cmake/cuda_headers.cmake)
endif()
if(PEERLOOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(PEERLOOM_BUILD_BENCHMARKS AND EXISTS ${PROJECT_SOURCE_DIR}/benchmarks/CMakeLists.txt)
  # On the folder, so that every benchmark may test PEERLOOM_HAVE_CUDA_HEADERS.
  link_libraries(peerloom_cuda_headers)
  add_subdirectory(benchmarks)
endif()
