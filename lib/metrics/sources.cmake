hpclaunch_sources(hpclaunch metrics label_joiner line_origin log_line log_reader metric_regex
  missed_lines nccl_tests rank_values series whole_number)
