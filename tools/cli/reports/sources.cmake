hpclaunch_sources(hpclaunch_commands cli/reports report)
