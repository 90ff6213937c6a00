hpclaunch_sources(hpclaunch history
  archive band commits compare digest documents patterns prune queries tracks)
hpclaunch_embed(hpclaunch history_archive history/archive.sh)
hpclaunch_embed(hpclaunch history_prune history/prune.sh)
