hpclaunch_sources(hpclaunch history
  archive band commits compare run_record documents patterns prune queries baselines)
hpclaunch_embed(hpclaunch history_archive history/archive.sh)
hpclaunch_embed(hpclaunch history_prune history/prune.sh)
