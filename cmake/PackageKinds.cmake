# Read by cpack once for each kind of package.
if(CPACK_GENERATOR STREQUAL TGZ)
  # The default component alone: static libraries are of no use without the build's toolchain.
  list(REMOVE_AT CPACK_INSTALL_CMAKE_PROJECTS 2)
  list(INSERT CPACK_INSTALL_CMAKE_PROJECTS 2 Unspecified)
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/BundleLibraries.cmake)
endif()
