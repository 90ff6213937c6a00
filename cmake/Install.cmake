# What `cmake --install` puts in the prefix. Nothing in it names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)

set(libraries hpclaunch hpclaunch_commands)
# Structs gain members between releases, so a program must be compiled again for each minor one.
set_target_properties(${libraries} PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The tarball keeps its copies of other libraries in lib/hpclaunch. An old-style run path is used
# because it also holds for what those libraries load.
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH bundle_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_PREFIX}/lib/hpclaunch)
set_property(TARGET hpclaunch-cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bundle_folder})
target_link_options(hpclaunch-cli PRIVATE LINKER:--disable-new-dtags)
if(BUILD_SHARED_LIBS)
  set_property(TARGET hpclaunch-cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${library_folder})
  set_property(TARGET hpclaunch_commands APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

# Programs, and all else without a component of its own, are in the default one.
install(TARGETS hpclaunch-cli)
install(PROGRAMS tools/hooks/hpclaunch-hook TYPE BIN)
foreach(target IN LISTS libraries)
  install(TARGETS ${target} EXPORT ${target}-targets
    LIBRARY NAMELINK_COMPONENT development ARCHIVE COMPONENT development)
  install(EXPORT ${target}-targets NAMESPACE hpclaunch:: COMPONENT development
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hpclaunch)
endforeach()
install(DIRECTORY include/hpclaunch TYPE INCLUDE COMPONENT development)
install(DIRECTORY schemas sub_templates DESTINATION ${CMAKE_INSTALL_DATADIR}/hpclaunch)
# The manual links to the examples and the schemas.
install(DIRECTORY docs examples schemas TYPE DOC USE_SOURCE_PERMISSIONS PATTERN quickstart.sh EXCLUDE)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)

configure_file(cmake/hpclaunch-config.cmake.in hpclaunch-config.cmake @ONLY)
write_basic_package_version_file(hpclaunch-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/FindRE2.cmake cmake/FindUtf8proc.cmake ${PROJECT_BINARY_DIR}/hpclaunch-config.cmake
  ${PROJECT_BINARY_DIR}/hpclaunch-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hpclaunch COMPONENT development)

# write_pkg_config(NAME DESCRIPTION REQUIRES FLAGS)
function(write_pkg_config name description requires flags)
  set(folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH headers ${folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/pkg-config.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
    COMPONENT development)
endfunction()
set(core_flags -pthread)
if(HPCLAUNCH_SANITIZE)
  string(APPEND core_flags " -fsanitize=address,undefined")
endif()
if(BUILD_SHARED_LIBS)
  write_pkg_config(hpclaunch "${PROJECT_DESCRIPTION}" "" "${core_flags}")
  write_pkg_config(hpclaunch-cli "The commands of hpclaunch" hpclaunch "")
else()
  write_pkg_config(hpclaunch "${PROJECT_DESCRIPTION}"
    "fmt libcrypto libssh libutf8proc pugixml re2 yaml-cpp" "${core_flags}")
  write_pkg_config(hpclaunch-cli "The commands of hpclaunch" hpclaunch -lboost_program_options)
endif()

# The program itself writes these, from its table of options.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  function(install_printed file destination)
    set(output ${PROJECT_BINARY_DIR}/generated/${file})
    add_custom_command(OUTPUT ${output} DEPENDS hpclaunch-cli VERBATIM
      COMMAND hpclaunch-cli ${ARGN} > ${output}.draft
      COMMAND ${CMAKE_COMMAND} -E rename ${output}.draft ${output})
    add_custom_target(hpclaunch_print_${file} ALL DEPENDS ${output})
    install(FILES ${output} DESTINATION ${destination})
  endfunction()
  install_printed(hpclaunch.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
  install_printed(hpclaunch ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completion bash)
  install_printed(_hpclaunch ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completion zsh)
endif()
