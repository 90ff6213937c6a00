find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/files.cpp support/sandbox.cpp)
hpclaunch_configure(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE HPCLAUNCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  HPCLAUNCH_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC hpclaunch::hpclaunch fmt::fmt GTest::gmock
  GTest::gtest_main)

# hpclaunch_test(NAME SOURCES...) builds a GoogleTest program. The caller registers it with CTest:
# case by case, or whole where its cases share servers.
function(hpclaunch_test name)
  add_executable(${name} ${ARGN})
  hpclaunch_configure(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE test_support)
endfunction()

foreach(folder containers e2e emulated fuzz gitlab history host install manual nodes reports sandbox
    setup storage unit workload)
  add_subdirectory(${folder})
endforeach()
