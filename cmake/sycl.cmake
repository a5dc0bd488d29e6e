# The SYCL plug-in, which is built where DPC++ is found. The library loads it on demand, and never links to it.
# The project's own compiler builds it: DPC++ lends headers and libraries, and compiles kernels at run time.
find_program(PEERLOOM_ICPX icpx
  HINTS ENV CMPLR_ROOT
  PATHS /opt/intel/oneapi/compiler/latest
  PATH_SUFFIXES bin
  DOC "DPC++'s compiler, 2025.3 or later")

set(dpcpp_programs "")
if(PEERLOOM_ICPX AND EXISTS ${PEERLOOM_ICPX})
  file(REAL_PATH ${PEERLOOM_ICPX} icpx)
  cmake_path(GET icpx PARENT_PATH dpcpp_programs)
  cmake_path(GET dpcpp_programs PARENT_PATH dpcpp)
endif()
set_property(SOURCE src/backend/sycl/compiler.cpp PROPERTY COMPILE_DEFINITIONS
             PEERLOOM_DPCPP_PROGRAMS="${dpcpp_programs}")

# Empty where there is no DPC++. What links to it may test PEERLOOM_HAVE_SYCL, and use SYCL's host API.
add_library(peerloom_sycl_runtime INTERFACE)

set(missing "")
if(NOT PEERLOOM_SYCL)
  set(missing "PEERLOOM_SYCL is off")
elseif(NOT dpcpp_programs)
  set(missing "there is no icpx on PATH or under CMPLR_ROOT; see docs/sycl.md")
elseif(NOT EXISTS ${dpcpp}/lib/libsycl.so OR NOT EXISTS ${dpcpp}/lib/libOpenCL.so)
  set(missing "${dpcpp}/lib lacks libsycl.so or libOpenCL.so")
else()
  execute_process(COMMAND ${icpx} --version OUTPUT_VARIABLE banner)
  string(REGEX MATCH "20[0-9][0-9]\\.[0-9]+" dpcpp_version "${banner}")
  if(dpcpp_version VERSION_LESS 2025.3)
    set(missing "${icpx} is older than 2025.3")
  endif()
endif()
if(missing)
  message(STATUS "Leaving out the SYCL backend: ${missing}")
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpeerloom_sycl.so)
  return()
endif()

target_include_directories(peerloom_sycl_runtime SYSTEM INTERFACE ${dpcpp}/include)
target_compile_definitions(peerloom_sycl_runtime INTERFACE PEERLOOM_HAVE_SYCL SYCL_DISABLE_FSYCL_SYCLHPP_WARNING
                                                           CL_TARGET_OPENCL_VERSION=300)
target_link_libraries(peerloom_sycl_runtime INTERFACE ${dpcpp}/lib/libsycl.so)
target_link_options(peerloom_sycl_runtime INTERFACE LINKER:--allow-shlib-undefined)

set(plugin src/backend/sycl/plugin)
add_library(peerloom_sycl MODULE ${plugin}/crew.cpp ${plugin}/device.cpp ${plugin}/memory.cpp
                                 ${plugin}/program.cpp ${plugin}/queues.cpp)
target_link_libraries(peerloom_sycl PRIVATE peerloom_backend peerloom_sycl_runtime ${dpcpp}/lib/libOpenCL.so)
target_link_options(peerloom_sycl PRIVATE LINKER:--no-undefined LINKER:--gc-sections LINKER:--exclude-libs,ALL)
set_target_properties(peerloom_sycl PROPERTIES INSTALL_RPATH ${dpcpp}/lib)
install(TARGETS peerloom_sycl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
add_dependencies(peerloom peerloom_sycl)
add_dependencies(peerloom_cli peerloom_sycl)

find_path(PEERLOOM_LEVEL_ZERO_INCLUDE_DIR level_zero/ze_api.h HINTS ${dpcpp}/include)
if(PEERLOOM_LEVEL_ZERO_INCLUDE_DIR)
  add_library(peerloom_level_zero STATIC ${plugin}/level_zero.cpp)
  target_include_directories(peerloom_level_zero SYSTEM PUBLIC ${PEERLOOM_LEVEL_ZERO_INCLUDE_DIR})
  target_compile_definitions(peerloom_level_zero PUBLIC PEERLOOM_HAVE_LEVEL_ZERO)
  target_link_libraries(peerloom_level_zero PUBLIC peerloom_base)
  target_link_libraries(peerloom_sycl PRIVATE peerloom_level_zero)
else()
  message(STATUS "Without Level Zero's headers (libze-dev), Intel GPUs can be ranks only as threads")
endif()
