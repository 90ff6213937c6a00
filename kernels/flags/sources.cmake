# Compile these with this folder's parent on the include path.
set(HPCLAUNCH_WORKLOAD_FLAG_SOURCES
  ${CMAKE_CURRENT_LIST_DIR}/flags.cpp
  ${CMAKE_CURRENT_LIST_DIR}/table.cpp
  ${CMAKE_CURRENT_LIST_DIR}/values.cpp)
