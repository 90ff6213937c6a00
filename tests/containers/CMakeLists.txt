hpclaunch_test(containers_test)
hpclaunch_sources(containers_test . cache_test rules_test runtime_test site_template_test)
target_link_libraries(containers_test PRIVATE e2e_harness)
hpclaunch_cases(containers_test FAST CacheRules.* ImageNames.* RuntimeRules.*)
