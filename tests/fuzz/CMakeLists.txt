# Always listed, so that the linter knows its flags, but built only by name.
add_executable(plan_fuzzer EXCLUDE_FROM_ALL plan_fuzzer.cpp)
target_link_libraries(plan_fuzzer PRIVATE peerloom_plan)
target_link_options(plan_fuzzer PRIVATE -fsanitize=fuzzer)
