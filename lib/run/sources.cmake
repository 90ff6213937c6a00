hpclaunch_sources(hpclaunch run
  artifacts driver next_actions open reconnect run secrets site state view)
