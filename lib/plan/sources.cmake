hpclaunch_sources(hpclaunch plan make_plan needs render shape size staging)
