# What run.sh builds: the workload program with no MPI, and gpu-check.
cmake_minimum_required(VERSION 3.22)
project(hpclaunch-gpu-tests LANGUAGES CXX)

set(HPCLAUNCH_MPI OFF CACHE STRING "")
set(HPCLAUNCH_CUDA ON CACHE STRING "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_subdirectory(../../kernels kernels)

enable_language(CUDA)
add_executable(gpu-check check.cpp)
target_compile_options(gpu-check PRIVATE -O2 -ffp-contract=off)
target_link_libraries(gpu-check PRIVATE hpclaunch_cuda_headers hpclaunch_workload_nccl
  hpclaunch_workload_core)
