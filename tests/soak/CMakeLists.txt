# Random calls with every result checked, and ranks that are killed amid them. CONTRIBUTING.md has the long runs.
add_executable(soak soak.cpp round.cpp ../support/process_state.cpp)
target_include_directories(soak PRIVATE ..)
target_compile_options(soak PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(soak PRIVATE peerloom_layers)
peerloom_add_script_test(soak project/run_module.py ${CMAKE_CURRENT_SOURCE_DIR}/soak_test.py ${results}/soak.xml)
