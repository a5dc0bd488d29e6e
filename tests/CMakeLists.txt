add_library(peerloom_testing INTERFACE)
target_include_directories(peerloom_testing INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(peerloom_testing INTERFACE PEERLOOM_CLI="$<TARGET_FILE:peerloom_cli>")
target_link_libraries(peerloom_testing INTERFACE GTest::gmock GTest::gtest nlohmann_json::nlohmann_json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.cpp)
if(sources)
  add_library(peerloom_test_support STATIC ${sources})
  target_link_libraries(peerloom_test_support PUBLIC peerloom_testing peerloom_layers)
else()
  add_library(peerloom_test_support INTERFACE)
endif()

set(results ${PROJECT_BINARY_DIR}/test-results)

# All tests share one kernel cache, which is never the user's.
set(test_cache ${PROJECT_BINARY_DIR}/test-cache)
set_source_files_properties(support/cache_folder.cpp PROPERTIES
                            COMPILE_DEFINITIONS PEERLOOM_TEST_CACHE="${test_cache}/peerloom")

# Each folder is one executable, <folder>_tests, and one test for CTest: a process per case would take longer
# to start than most cases take to run.
function(peerloom_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(target ${folder}_tests)
  add_executable(${target} ${sources} support/cache_folder.cpp)
  if(NOT ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/main.cpp IN_LIST sources)
    target_link_libraries(${target} PRIVATE GTest::gtest_main)
  endif()
  if(folder MATCHES "^(api|cli|execute)$")
    target_link_libraries(${target} PRIVATE peerloom_test_support)
  endif()
  if(folder IN_LIST PEERLOOM_LAYERS)
    target_link_libraries(${target} PRIVATE peerloom_testing peerloom_${folder})
  else()
    target_link_libraries(${target} PRIVATE peerloom_testing peerloom_layers)
  endif()
  if(folder STREQUAL backend)
    target_link_libraries(${target} PRIVATE peerloom_cuda_headers peerloom_tune)
  endif()
  if(folder MATCHES "^(api|cli)$")
    add_dependencies(${target} peerloom_cli)
  endif()
  add_test(NAME ${folder} COMMAND ${target} --gtest_brief=1 --gtest_output=xml:${results}/${folder}.xml)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 1200)
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders fuzz support project)
foreach(folder IN LISTS folders)
  peerloom_add_tests(${folder})
endforeach()

target_compile_definitions(plan_tests PRIVATE PEERLOOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_property(SOURCE kernel/saved_test.cpp PROPERTY
             COMPILE_DEFINITIONS PEERLOOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_subdirectory(fuzz)
add_subdirectory(project)
