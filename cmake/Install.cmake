# What `cmake --install` puts in the prefix, and how find_package(hpclaunch) finds it.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hpclaunch)
install(TARGETS hpclaunch EXPORT hpclaunch-targets)
install(TARGETS hpclaunch-cli)
install(DIRECTORY include/hpclaunch TYPE INCLUDE)
install(EXPORT hpclaunch-targets NAMESPACE hpclaunch:: DESTINATION ${package_folder})

write_basic_package_version_file(hpclaunch-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/FindRE2.cmake cmake/hpclaunch-config.cmake
  ${PROJECT_BINARY_DIR}/hpclaunch-config-version.cmake
  DESTINATION ${package_folder})
