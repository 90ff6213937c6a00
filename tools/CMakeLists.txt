find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(fmt REQUIRED)

# Apart from main, so that tests can link it.
add_library(hpclaunch_commands STATIC)
hpclaunch_configure(hpclaunch_commands)
hpclaunch_sources(hpclaunch_commands cli
  arguments cancel cron crontab follow inputs logs output progress render sandbox session status
  submit summary terminal wait)
hpclaunch_sources(hpclaunch_commands cli import)
foreach(folder history nodes reports)
  include(cli/${folder}/sources.cmake OPTIONAL)
endforeach()
target_include_directories(hpclaunch_commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hpclaunch_commands PUBLIC hpclaunch::hpclaunch fmt::fmt
  PRIVATE Boost::program_options)
hpclaunch_embed(hpclaunch_commands sandbox_config sandbox/config.sh)
hpclaunch_embed(hpclaunch_commands sandbox_daemons sandbox/daemons.sh)
hpclaunch_embed(hpclaunch_commands sandbox_main sandbox/sandbox.sh)

add_executable(hpclaunch-cli cli/main.cpp)
hpclaunch_configure(hpclaunch-cli)
set_target_properties(hpclaunch-cli PROPERTIES OUTPUT_NAME hpclaunch)
target_link_libraries(hpclaunch-cli PRIVATE hpclaunch_commands)
