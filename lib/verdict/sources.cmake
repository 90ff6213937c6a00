find_package(pugixml REQUIRED)
target_link_libraries(hpclaunch PRIVATE pugixml::pugixml)
hpclaunch_sources(hpclaunch verdict
  causes ending excerpt expectations find_causes golden inspection_json judge junit_reader
  log_causes node_causes output_causes slurm_words stage_causes step_log unclear_causes
  workload_result workload_step)
hpclaunch_sources(hpclaunch verdict/metrics label_joiner line_origin log_line log_reader
  metric_files metric_regex missed_lines nccl_tests rank_values search_cache series steps whole_number)
hpclaunch_sources(hpclaunch verdict/diagnosis answers by_slurm culprits line_kinds line_parts
  place_notes places reasoner scanner secrets sign_room symptoms tracebacks victims
  witnesses)
