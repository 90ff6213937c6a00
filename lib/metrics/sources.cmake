hpclaunch_sources(hpclaunch metrics log_reader nccl_tests series)
