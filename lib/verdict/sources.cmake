hpclaunch_sources(hpclaunch verdict
  causes ending excerpt expectations find_causes judge slurm_words step_log workload_result)
hpclaunch_embed(hpclaunch slurm_log_functions slurm/log.sh)
