hpclaunch_sources(hpclaunch run
  artifacts driver evidence next_actions open past read_artifacts reconnect run secrets site state
  test_files view)
