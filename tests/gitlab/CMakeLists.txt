hpclaunch_test(gitlab_test)
hpclaunch_sources(gitlab_test .
  command_test expression_test merging_test needs_test refusal_test rules_test runner_test
  variables_test)
add_dependencies(gitlab_test hpclaunch-cli)
hpclaunch_cases(gitlab_test FAST *)
