# Compile these with this folder's parent on the include path.
file(GLOB HPCLAUNCH_WORKLOAD_FLAG_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/specs/*.cpp)
list(APPEND HPCLAUNCH_WORKLOAD_FLAG_SOURCES
  ${CMAKE_CURRENT_LIST_DIR}/values.cpp
  ${CMAKE_CURRENT_LIST_DIR}/workloads.cpp)
