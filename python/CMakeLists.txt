# The Python package: as pip installs it, or else in <build>/python, made of links to the sources.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(peerloom_python NB_SUPPRESS_WARNINGS NB_DOMAIN peerloom ${sources})
target_link_libraries(peerloom_python PRIVATE peerloom peerloom_base)  # The latter for the tables of names.
add_dependencies(peerloom_python peerloom_cli peerloom_nccl)
set(package ${CMAKE_CURRENT_BINARY_DIR}/peerloom)
set_target_properties(peerloom_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  include(wheel.cmake)
  return()
endif()

# The PyTorch adapter is compiled at its first import. This target only tells clang-tidy how.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('torch').origin)"
                OUTPUT_VARIABLE torch ERROR_QUIET OUTPUT_STRIP_TRAILING_WHITESPACE)
if(torch)
  cmake_path(REPLACE_FILENAME torch include)
  file(GLOB sources CONFIGURE_DEPENDS peerloom/torch/csrc/*.cpp)
  add_library(peerloom_torch OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(peerloom_torch SYSTEM PRIVATE ${torch})
  target_link_libraries(peerloom_torch PRIVATE peerloom peerloom_warnings Python::Module)
endif()

file(GLOB old ${package}/*)
foreach(entry IN LISTS old)
  if(IS_SYMLINK ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS peerloom/*)
list(FILTER entries EXCLUDE REGEX "/__pycache__$")
foreach(entry IN LISTS entries ITEMS ${PROJECT_SOURCE_DIR}/include ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                                     ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
