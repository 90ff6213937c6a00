hpclaunch_sources(hpclaunch gitlab
  expression import includes inputs job_keys job_variables mapping needs notes outline pipeline
  pipeline_kinds repository rules scope shell_checks shell_code suite_text)
