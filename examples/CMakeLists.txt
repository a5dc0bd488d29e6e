# Examples see what a user sees: the public headers and the shared library.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE peerloom::peerloom peerloom_warnings)
  add_test(NAME example.${name} COMMAND peerloom_cli run -n 4 -- $<TARGET_FILE:example_${name}>)
  set_tests_properties(example.${name} PROPERTIES TIMEOUT 120)
endforeach()
