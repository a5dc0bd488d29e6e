# Has the tests run the manual's C++ blocks. The Nth of PAGE.md becomes manual/PAGE_N.inc, which a test includes
# where the variables that it uses are in scope, so the page stays the only copy. For tests/CMakeLists.txt.

set(users api/manual_test.cpp api/bundle_test.cpp sycl/own_queue_test.cpp shmem/openshmem.cpp)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/blocks)
set_property(SOURCE ${users} DIRECTORY . shmem APPEND PROPERTY INCLUDE_DIRECTORIES ${folder})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${users})

set(blocks)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  file(READ ${page} rest)
  set(number 0)
  while(rest MATCHES "\n```cpp\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "\n```" length)
    string(SUBSTRING "${rest}" 0 ${length} code)
    math(EXPR number "${number} + 1")
    set(block manual/${stem}_${number}.inc)
    list(APPEND blocks ${block})
    # An edit of the prose recompiles nothing.
    file(WRITE ${folder}/${block}.new "${code}\n")
    file(COPY_FILE ${folder}/${block}.new ${folder}/${block} ONLY_IF_DIFFERENT)
  endwhile()
endforeach()

# This one is a whole program, and sees what a user's would.
set(included manual/getting-started_1.inc)
set_property(SOURCE ${folder}/${included} PROPERTY LANGUAGE CXX)
add_executable(getting_started ${folder}/${included})
target_link_libraries(getting_started PRIVATE peerloom::peerloom peerloom_warnings)
add_test(NAME manual.getting_started COMMAND peerloom_cli run -n 4 -- $<TARGET_FILE:getting_started>)
set_tests_properties(manual.getting_started PROPERTIES TIMEOUT 120 PASS_REGULAR_EXPRESSION "^the sum is 10\n$")

foreach(user IN LISTS users)
  file(STRINGS ${user} lines REGEX "^#include \"manual/")
  list(TRANSFORM lines REPLACE "^#include \"([^\"]*)\".*" "\\1")
  list(APPEND included ${lines})
endforeach()
foreach(block IN LISTS blocks included)
  if(NOT block IN_LIST included)
    message(FATAL_ERROR "No test includes the C++ block ${block}; add one to tests/api/manual_test.cpp")
  elseif(NOT block IN_LIST blocks)
    message(FATAL_ERROR "A test includes ${block}, but the manual has no such C++ block")
  endif()
endforeach()
