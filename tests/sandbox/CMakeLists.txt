hpclaunch_test(sandbox_test cluster_test.cpp fault_test.cpp lifecycle_test.cpp machine_test.cpp
  network_test.cpp usage_test.cpp)
target_link_libraries(sandbox_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(sandbox_test hpclaunch-cli hpclaunch-workload)
hpclaunch_cases(sandbox_test)
