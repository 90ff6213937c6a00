cmake_minimum_required(VERSION 3.22)
project(launcher LANGUAGES CXX)

if(NOT TARGET hpclaunch::hpclaunch)
  find_package(hpclaunch REQUIRED)
endif()
add_executable(launcher main.cpp)
target_link_libraries(launcher PRIVATE hpclaunch::hpclaunch)
