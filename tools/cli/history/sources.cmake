hpclaunch_sources(hpclaunch_commands cli/history accept common compare history plot prune runs)
