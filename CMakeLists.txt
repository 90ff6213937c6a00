cmake_minimum_required(VERSION 3.22)
project(hpclaunch VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Runs suites of checked jobs on Slurm clusters")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(BuildSettings)
include(Embed)

add_subdirectory(lib)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
