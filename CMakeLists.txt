cmake_minimum_required(VERSION 3.22)
project(hpclaunch VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Runs suites of checked jobs on Slurm clusters")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(BuildSettings)
include(Embed)

add_subdirectory(lib)
add_subdirectory(tools)

if(HPCLAUNCH_WORKLOAD STREQUAL AUTO AND NOT BUILD_TESTING)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
  set(HPCLAUNCH_WORKLOAD ${MPI_FOUND})
endif()
if(HPCLAUNCH_WORKLOAD)
  add_subdirectory(kernels)
else()
  message(STATUS "hpclaunch-workload is not built")
endif()

include(Install)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
