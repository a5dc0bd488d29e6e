# Tests that drive whole programs: the launchers, the installed package and the project's own scripts.
add_executable(print_launch print_launch.cpp)
target_link_libraries(print_launch PRIVATE peerloom_group)


function(peerloom_add_script_test name script)
  if(NOT Python3_FOUND)
    add_test(NAME ${name} COMMAND sh -c "echo Python is not installed; exit 77")
  else()
    add_test(NAME ${name} COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/${script} ${ARGN})
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    PEERLOOM_CLI=$<TARGET_FILE:peerloom_cli>
    PEERLOOM_PRINT_LAUNCH=$<TARGET_FILE:print_launch>
    PEERLOOM_EXAMPLE=$<TARGET_FILE_DIR:peerloom_cli>/example_all_reduce
    PEERLOOM_BUILD_DIR=${PROJECT_BINARY_DIR}
    XDG_CACHE_HOME=${test_cache}
    PEERLOOM_CMAKE=${CMAKE_COMMAND}
    "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    CXX=${CMAKE_CXX_COMPILER}
    "CXXFLAGS=${CMAKE_CXX_FLAGS}")
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/tests/cli/*_test.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "^cli/(.*)_test.py$" "cli.\\1" name ${script})
  peerloom_add_script_test(${name} project/run_module.py ${PROJECT_SOURCE_DIR}/tests/${script}
                           ${results}/${name}.xml)
endforeach()
foreach(launcher peerloom open_mpi mpich)
  peerloom_add_script_test(launchers.${launcher} project/launchers_test.py ${launcher})
endforeach()
peerloom_add_script_test(project.package project/package_test.py)
peerloom_add_script_test(compilers.nvcc project/compilers_test.py nvcc ${PEERLOOM_NVCC})
if(TARGET peerloom_sycl)
  peerloom_add_script_test(compilers.icpx project/compilers_test.py icpx ${PEERLOOM_ICPX})
endif()
peerloom_add_script_test(project.scripts project/scripts_test.py)

# CTest sees one result for each executable, so the cases that those skipped are listed after its summary.
if(Python3_FOUND)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CTestCustom.cmake @ONLY CONTENT [==[
set(ENV{PEERLOOM_CACHE_DIR} [[@test_cache@/peerloom]])
set(CTEST_CUSTOM_PRE_TEST [["@CMAKE_COMMAND@" -E rm -rf "@results@"]])
set(CTEST_CUSTOM_POST_TEST [["@Python3_EXECUTABLE@" "@PROJECT_SOURCE_DIR@/scripts/report_skips.py" "@results@"]])
]==])
endif()
