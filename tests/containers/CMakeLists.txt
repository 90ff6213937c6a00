hpclaunch_test(containers_test)
hpclaunch_sources(containers_test . cache_test ../e2e/harness rules_test runtime_test
  site_template_test)
target_link_libraries(containers_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(containers_test hpclaunch-cli hpclaunch-workload)
gtest_discover_tests(containers_test TEST_PREFIX containers. NO_PRETTY_VALUES PROPERTIES TIMEOUT 400)
