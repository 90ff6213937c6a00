hpclaunch_sources(hpclaunch base duration file layout shell strings time unicode)
