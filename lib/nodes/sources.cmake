hpclaunch_sources(hpclaunch nodes report)
