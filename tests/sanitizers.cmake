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
  # GCC 12's leak checker guesses at the thread-local blocks of a loaded library such as UCX, and can crash on them.
  set_tests_properties(${name} PROPERTIES TIMEOUT 2400 LABELS sanitizers
                       ENVIRONMENT ASAN_OPTIONS=malloc_context_size=5:intercept_tls_get_addr=0)
endfunction()

peerloom_add_sanitizer(address -fsanitize=address,undefined -fno-sanitize-recover=all)
peerloom_add_sanitizer(thread -fsanitize=thread)

get_target_property(sources peerloom_test_support SOURCES)
add_library(support_thread STATIC ${sources})
set_target_properties(support_thread PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(support_thread PRIVATE -w)
target_link_libraries(support_thread PRIVATE peerloom_testing peerloom_thread)
# These work out the expected results, a byte at a time and in one thread's own memory. That would take most of the run.
set_property(SOURCE support/trial.cpp ../src/tune/arithmetic.cpp ../src/tune/reference.cpp APPEND PROPERTY COMPILE_OPTIONS
             $<$<IN_LIST:$<TARGET_PROPERTY:NAME>,peerloom_thread$<SEMICOLON>support_thread>:-fno-sanitize=thread$<SEMICOLON>-O2>)

# What is left out. Kernels are beyond a sanitizer's sight, and so is compiling them.
set(kernels *cuda* *sycl* *Compile*)
# These repeat shorter cases at a scale that would take minutes here. Some measure the process's memory, too.
set(long Oracle.* Catalog.Hierarchical* Reuse.* *ManyRanks* Large* *FourBillion* TooMuch* *OnOneToEightRanks* Hosts/Fused*)
# These start hundreds of processes, to run the code that their twins run on threads.
set(twins Arithmetic Collectives CounterWrap FusedCalls Halos Mismatches OwnAlgorithms ReturnAfterACall Sequences Uneven)
list(TRANSFORM twins APPEND .*/cpu_processes)
# A forked child must not free what belongs to its parent's threads, which shows as a leak when it exits.
set(forks Fork.AChildThatExits*)
# Ranks that disagree follow different plans, and may write the same scratch until they find out. No result is used.
set(mismatches Mismatches* AMismatch* *.AMismatch* OwnAlgorithms.ThatDiffer*)

string(JOIN : left_out ${kernels} ${long} ${twins} ${forks})
foreach(suite IN ITEMS algorithms api backend execute group kernel ops plan tune)
  peerloom_add_sanitized(address ${suite}_tests --gtest_brief=1 --gtest_filter=-${left_out})
endforeach()
# It proves each algorithm for each number of ranks, which is the same code hundreds of times.
set_property(TEST address.algorithms APPEND PROPERTY ENVIRONMENT GTEST_TOTAL_SHARDS=5 GTEST_SHARD_INDEX=0)
peerloom_add_sanitized(address soak 10000 5 3)

# ThreadSanitizer takes a hundred times as long over each byte, so it is spared the sweeps of long messages as well.
set(sweeps Collectives.AnyRank* Collectives.RanksMay* Collectives.AreExactOnBoth* FusedCalls.AllGatherMatmulM*
           FusedCalls.Reducing* *Halos.Longer* AcrossHosts.Every* CpuHosts.RunEvery* ReturnAfterACall.* Gemms.*
           Uneven.Blocks* Hosts/Uneven*)
string(JOIN : left_out ${long} ${mismatches} ${sweeps})
peerloom_add_sanitized(thread api_tests --gtest_brief=1 --gtest_filter=*cpu_threads*-${left_out})
# UCX's hook on madvise would call into ThreadSanitizer from a thread that it has already let go.
set_property(TEST thread.api APPEND PROPERTY ENVIRONMENT UCX_MEM_EVENTS=no)
peerloom_add_sanitized(thread soak 10000 6 3)
