# Always listed, so that the linter knows their flags, but built only by name.
peerloom_add_whole_library(peerloom_fuzzed)
add_library(fuzzer_entry OBJECT EXCLUDE_FROM_ALL entry.cpp)
foreach(name IN ITEMS cache plan rendezvous tuning)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE peerloom_fuzzed fuzzer_entry)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
