find_package(fmt REQUIRED)

add_library(hpclaunch)
add_library(hpclaunch::hpclaunch ALIAS hpclaunch)
hpclaunch_configure(hpclaunch)
target_include_directories(hpclaunch PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(hpclaunch PRIVATE fmt::fmt)

target_sources(hpclaunch PRIVATE text/shell.cpp)

include(host/sources.cmake)
include(ssh/sources.cmake)
