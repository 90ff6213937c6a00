hpclaunch_sources(hpclaunch model
  check_job check_measures describe diagnostics host_list job_fields outputs resources
  sbatch_options secret_names variables version)
