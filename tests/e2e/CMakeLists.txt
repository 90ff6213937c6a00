hpclaunch_test(e2e_test)
hpclaunch_sources(e2e_test . harness chaos_test commands_test nightly_test pipeline_test
  recovery_test slurm_faults_test text_test verdict_test)
target_link_libraries(e2e_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(e2e_test hpclaunch-cli hpclaunch-workload)
# Each case has a sandbox of its own.
gtest_discover_tests(e2e_test TEST_PREFIX e2e. NO_PRETTY_VALUES PROPERTIES TIMEOUT 400)
