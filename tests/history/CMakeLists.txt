hpclaunch_test(history_test)
hpclaunch_sources(history_test .
  band_test baseline_test command_test nights prune_test queries_test release_test)
target_link_libraries(history_test PRIVATE e2e_harness)
gtest_discover_tests(history_test TEST_PREFIX history. PROPERTIES TIMEOUT 400)
