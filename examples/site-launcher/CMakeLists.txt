cmake_minimum_required(VERSION 3.22)
project(acme-launch LANGUAGES CXX)

if(NOT TARGET hpclaunch::cli)
  find_package(hpclaunch REQUIRED COMPONENTS cli)
endif()
add_executable(acme-launch main.cpp)
target_link_libraries(acme-launch PRIVATE hpclaunch::cli)
