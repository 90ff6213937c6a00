hpclaunch_sources(hpclaunch run
  artifacts driver next_actions open past reconnect run secrets site state view)
