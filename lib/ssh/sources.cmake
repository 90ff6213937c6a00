find_package(libssh 0.10 REQUIRED)
target_link_libraries(hpclaunch PRIVATE ssh)
target_sources(hpclaunch PRIVATE
  ssh/agent.cpp
  ssh/askpass.cpp
  ssh/authentication.cpp
  ssh/config.cpp
  ssh/dial.cpp
  ssh/known_hosts.cpp
  ssh/libssh_transport.cpp
  ssh/messages.cpp
  ssh/openssh_transport.cpp
  ssh/remote_shell.cpp
  ssh/session.cpp
  ssh/ssh_host.cpp)
hpclaunch_embed(hpclaunch askpass ssh/askpass.sh)
hpclaunch_embed(hpclaunch command_server ssh/command_server.sh)
hpclaunch_embed(hpclaunch tether ssh/tether.sh)
