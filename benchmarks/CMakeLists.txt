# The MPI program is not built here: mpi.py compiles it with each installation's own mpicc.

add_executable(first_collective first_collective.cpp)
target_link_libraries(first_collective PRIVATE peerloom::peerloom peerloom_warnings)

add_executable(call_cost call_cost.cpp)
target_link_libraries(call_cost PRIVATE peerloom::peerloom peerloom::nccl peerloom_warnings)

add_executable(kernel_cache kernel_cache.cpp)
target_link_libraries(kernel_cache PRIVATE peerloom::peerloom peerloom_warnings)

add_executable(device_signal device_signal.cpp)
target_link_libraries(device_signal PRIVATE peerloom::peerloom peerloom_warnings)
target_compile_definitions(device_signal PRIVATE PEERLOOM_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/device_signal.cu")

add_executable(cuda_host_cost cuda_host_cost.cpp)
target_link_libraries(cuda_host_cost PRIVATE peerloom_layers)

add_executable(verify_speed verify.cpp)
target_link_libraries(verify_speed PRIVATE peerloom_algorithms)

add_executable(network_costs network_costs.cpp ../tests/algorithms/network_costs.cpp)
target_include_directories(network_costs PRIVATE ../tests)
target_link_libraries(network_costs PRIVATE peerloom_algorithms)

if(TARGET peerloom_sycl)
  add_executable(sycl_floor sycl_floor.cpp)
  target_link_libraries(sycl_floor PRIVATE peerloom_backend peerloom_sycl_runtime)
endif()

# Run by hand rather than as a CMake language, so that an nvcc which refuses the host compiler cannot stop the
# library from configuring or building. Ask for it by name: cmake --build build --target cuda_floors
if(PEERLOOM_NVCC)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cuda_floors)
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    COMMAND ${PEERLOOM_NVCC} -O3 -std=c++20 -gencode arch=compute_80,code=sm_80
            -gencode arch=compute_90,code=sm_90 -gencode arch=compute_90,code=compute_90
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_floors.cu -o ${program}
    DEPENDS cuda_floors.cu
    VERBATIM)
  add_custom_target(cuda_floors DEPENDS ${program})
endif()
