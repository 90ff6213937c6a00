hpclaunch_sources(hpclaunch metrics label_joiner log_line log_reader metric_regex nccl_tests rank_values series
  whole_number)
