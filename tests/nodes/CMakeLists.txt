hpclaunch_test(nodes_test)
hpclaunch_sources(nodes_test . cluster_test planner_test reading_test)
target_link_libraries(nodes_test PRIVATE e2e_harness)
if(TARGET emulated-asan)
  add_dependencies(nodes_test emulated-asan)
  target_compile_definitions(nodes_test PRIVATE EMULATED_WORKLOAD="$<TARGET_FILE:emulated-asan>")
endif()
# Each case on a cluster has a sandbox of its own.
gtest_discover_tests(nodes_test TEST_PREFIX nodes. NO_PRETTY_VALUES PROPERTIES TIMEOUT 400)

add_executable(nodes_simulation EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/bench/nodes_simulation.cpp)
hpclaunch_configure(nodes_simulation)
target_include_directories(nodes_simulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(nodes_simulation PRIVATE hpclaunch::hpclaunch fmt::fmt)
