hpclaunch_test(sandbox_test cluster_test.cpp lifecycle_test.cpp machine_test.cpp usage_test.cpp)
gtest_discover_tests(sandbox_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
