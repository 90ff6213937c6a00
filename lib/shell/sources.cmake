find_package(libssh 0.10 REQUIRED)
target_link_libraries(hpclaunch PRIVATE ssh)
hpclaunch_sources(hpclaunch shell descriptor git local_host process reconnect remote)
hpclaunch_sources(hpclaunch shell/ssh agent askpass authentication config dial known_hosts
  libssh_transport messages openssh_transport remote_shell session ssh_host)
hpclaunch_embed(hpclaunch remote_prelude shell/prelude.sh)
foreach(part askpass command_server tether)
  hpclaunch_embed(hpclaunch ${part} shell/ssh/${part}.sh)
endforeach()
