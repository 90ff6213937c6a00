add_library(fuzz_targets STATIC)
hpclaunch_sources(fuzz_targets . curves diagnosis inspection job_record nccl_log node_record numa_list
  part_results sysfs targets)
hpclaunch_configure(fuzz_targets)
target_link_libraries(fuzz_targets PUBLIC test_support PRIVATE hpclaunch_workload_core)

hpclaunch_test(fuzz_replay_test replay_test.cpp)
target_link_libraries(fuzz_replay_test PRIVATE fuzz_targets)
hpclaunch_cases(fuzz_replay_test FAST *)

# Built only by fuzz.sh, with clang.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
hpclaunch_configure(fuzzer)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
