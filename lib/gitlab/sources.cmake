hpclaunch_sources(hpclaunch gitlab
  artifacts expression import includes inputs job_keys job_variables mapping needs notes
  outline pipeline pipeline_kinds repository rules runner_jobs
  scope shell_checks shell_code suite_text unresolved_variables)
