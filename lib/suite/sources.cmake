hpclaunch_sources(hpclaunch suite
  command_list includes job_reader layers load_cluster load_suite matrix measure_reader selection
  tree value_reader yaml_source yaml_text)
