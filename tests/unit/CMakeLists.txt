find_package(rapidcheck REQUIRED)

hpclaunch_test(unit_test)
hpclaunch_sources(unit_test .
  big_suite_test causes_test command_list_test credentials_test job_keys_test metric_lines_test metrics_test next_actions_test packs_test
  property_test request_test script_test suite_test values_test verdict_test)
hpclaunch_sources(unit_test . curves_test diagnosis_test stages_test)
target_link_libraries(unit_test PRIVATE hpclaunch_commands rapidcheck)
hpclaunch_cases(unit_test FAST *)
