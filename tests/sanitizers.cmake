# The suites again, on a library that is compiled for a sanitizer. The tests' own objects serve as they are, but
# for their support, whose atomics ThreadSanitizer must see. Nothing is suppressed.

function(peerloom_add_sanitizer kind)
  peerloom_add_whole_library(peerloom_${kind})
  target_compile_options(peerloom_${kind} PUBLIC ${ARGN} -O1 -g1 -fno-omit-frame-pointer)
  target_link_options(peerloom_${kind} INTERFACE ${ARGN})
endfunction()

# Links the objects of `program` anew, and runs that with the further arguments.
function(peerloom_add_sanitized kind program)
  set(target ${program}_${kind})
  # Of an inline function's copies the linker keeps the first, which should be one that is instrumented.
  add_executable(${target} $<TARGET_OBJECTS:peerloom_${kind}> $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  if(peerloom_test_support IN_LIST libraries)
    target_link_libraries(${target} PRIVATE $<IF:$<STREQUAL:${kind},thread>,support_thread,$<TARGET_FILE:peerloom_test_support>>)
    add_dependencies(${target} peerloom_test_support)
  endif()
  list(FILTER libraries INCLUDE REGEX "gtest_main|peerloom_testing")
  target_link_libraries(${target} PRIVATE peerloom_${kind} ${libraries})
  add_dependencies(${target} ${program})
  string(REPLACE _tests "" name ${kind}.${program})
  add_test(NAME ${name} COMMAND ${target} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 2400 LABELS sanitizers)
endfunction()

peerloom_add_sanitizer(address -fsanitize=address,undefined -fno-sanitize-recover=all)
peerloom_add_sanitizer(thread -fsanitize=thread)

get_target_property(sources peerloom_test_support SOURCES)
add_library(support_thread STATIC ${sources})
set_target_properties(support_thread PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(support_thread PRIVATE -w)
target_link_libraries(support_thread PRIVATE peerloom_testing peerloom_thread)

# Kernels are beyond a sanitizer's sight.
set(kernels *cuda*:*sycl*)
foreach(suite IN ITEMS algorithms backend execute group kernel ops plan tune)
  peerloom_add_sanitized(address ${suite}_tests --gtest_brief=1)
endforeach()
peerloom_add_sanitized(address api_tests --gtest_brief=1 --gtest_filter=-${kernels})
peerloom_add_sanitized(address soak 5000 5 3)
peerloom_add_sanitized(thread api_tests --gtest_brief=1 --gtest_filter=*cpu_threads*)
peerloom_add_sanitized(thread soak 5000 6 3)
