# pytest, in the Python that the package is built for: one test for this folder, and one for each folder in it.
if(NOT PEERLOOM_BUILD_PYTHON)
  add_test(NAME python COMMAND sh -c "echo PEERLOOM_BUILD_PYTHON is off; exit 77")
  if(NOT DEFINED ENV{CI})
    set_tests_properties(python PROPERTIES SKIP_RETURN_CODE 77)
  endif()
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

function(peerloom_add_pytest name)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q --junit-xml=${results}/${name}.xml ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 2400)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_BINARY_DIR}/python
    PEERLOOM_BUILD_DIR=${PROJECT_BINARY_DIR}
    PEERLOOM_OSHRUN=$<$<AND:$<BOOL:${OpenSHMEM_FOUND}>,$<BOOL:${OpenSHMEM_LAUNCHER}>>:${OpenSHMEM_LAUNCHER}>
    PEERLOOM_CACHE_DIR=${test_cache}/peerloom)
endfunction()

file(GLOB files CONFIGURE_DEPENDS *_test.py)
peerloom_add_pytest(python ${files})

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.py */test_*.py)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  peerloom_add_pytest(python.${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endforeach()
