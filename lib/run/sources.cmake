hpclaunch_sources(hpclaunch run
  artifacts driver evidence next_actions open past reconnect run secrets site state view)
