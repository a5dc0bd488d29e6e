# The SHMEM heaps. heaps_test.py starts these programs, and the API's tests, under a launcher.
function(peerloom_add_shmem_program name)
  add_executable(${name}_program program_test.cpp ${name}.cpp)
  target_link_libraries(${name}_program PRIVATE peerloom_test_support GTest::gtest_main ${ARGN})
  # Peerloom must find the calls that the program wraps.
  set_target_properties(${name}_program PROPERTIES ENABLE_EXPORTS ON)
  target_link_options(${name}_program PRIVATE LINKER:--allow-shlib-undefined)
endfunction()

# Stands for a test that cannot be built.
function(peerloom_add_missing_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo ${reason}; exit 77")
  if(NOT DEFINED ENV{CI})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

if(OpenSHMEM_FOUND AND OpenSHMEM_LAUNCHER)
  peerloom_add_shmem_program(openshmem OpenSHMEM::OpenSHMEM)
  peerloom_add_script_test(shmem.openshmem shmem/heaps_test.py openshmem $<TARGET_FILE:api_tests>
                           $<TARGET_FILE:openshmem_program> ${OpenSHMEM_LAUNCHER})
else()
  peerloom_add_missing_test(shmem.openshmem "OpenSHMEM is not installed")
endif()

if(NVSHMEM_FOUND AND EXISTS ${PEERLOOM_CUDA_INCLUDE_DIR}/cuda_runtime.h)
  peerloom_add_shmem_program(nvshmem NVSHMEM::host peerloom_cuda_headers)
  target_include_directories(nvshmem_program SYSTEM PRIVATE ${PEERLOOM_CUDA_INCLUDE_DIR}/cccl)
  peerloom_add_script_test(shmem.nvshmem shmem/heaps_test.py nvshmem $<TARGET_FILE:api_tests>
                           $<TARGET_FILE:nvshmem_program>)
else()
  add_test(NAME shmem.nvshmem COMMAND sh -c "echo NVSHMEM or the CUDA toolkit is not installed; exit 77")
  set_tests_properties(shmem.nvshmem PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(ISHMEM_FOUND AND TARGET peerloom_sycl)
  add_executable(ishmem_tests ishmem_test.cpp)
  target_link_libraries(ishmem_tests PRIVATE peerloom_testing GTest::gtest_main peerloom_group ISHMEM::headers
                                             peerloom_sycl_runtime)
  add_test(NAME shmem.ishmem COMMAND ishmem_tests --gtest_brief=1)
else()
  peerloom_add_missing_test(shmem.ishmem "DPC++ or Intel SHMEM is not installed")
endif()
