cmake_minimum_required(VERSION 3.22)
# The workload's folder also builds alone, so the one version of both is kept there.
file(STRINGS kernels/VERSION version LIMIT_COUNT 1)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/VERSION)
project(hpclaunch VERSION ${version} LANGUAGES CXX
  DESCRIPTION "Runs suites of checked jobs on Slurm clusters")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
# In a wheel the programs are scripts, which go on PATH. An installer lays the rest out around them.
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
endif()
include(GNUInstallDirs)
include(BuildSettings)
include(Embed)

add_subdirectory(lib)
add_subdirectory(tools)

if(HPCLAUNCH_WORKLOAD)
  add_subdirectory(kernels)
endif()
if(HPCLAUNCH_WORKLOAD AND NOT HPCLAUNCH_WORKLOAD STREQUAL AUTO AND NOT TARGET hpclaunch-workload)
  message(FATAL_ERROR "HPCLAUNCH_WORKLOAD is on, but neither MPI nor nvcc with NCCL was found.")
endif()

if(HPCLAUNCH_INSTALL)
  include(Install)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(Packages)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  elseif(HPCLAUNCH_PORTABLE AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/install/host-tests)
  endif()
endif()
