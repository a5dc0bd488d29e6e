# The library declares for itself the little of CUDA that it calls. Where a toolkit is installed, tests compare
# those declarations with the real headers, and benchmarks use them. The target is empty where there is none.
find_path(PEERLOOM_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include)

add_library(peerloom_cuda_headers INTERFACE)
if(PEERLOOM_CUDA_INCLUDE_DIR AND EXISTS ${PEERLOOM_CUDA_INCLUDE_DIR}/cuda.h)
  target_include_directories(peerloom_cuda_headers SYSTEM INTERFACE ${PEERLOOM_CUDA_INCLUDE_DIR})
  target_compile_definitions(peerloom_cuda_headers INTERFACE PEERLOOM_HAVE_CUDA_HEADERS)
endif()

find_program(PEERLOOM_NVCC nvcc HINTS ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
             PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
