# Run by cpack between installing and packing a package that brings the launcher's libraries.
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
cmake_path(SET prefix NORMALIZE ${prefix})
string(REGEX REPLACE "/$" "" prefix ${prefix})
# conda-forge's compiler adds its own folder, which must not be searched on a user's machine.
file(RPATH_SET FILE ${prefix}/bin/hpclaunch NEW_RPATH "${CPACK_HPCLAUNCH_RPATH}")
set(ENV{EMULATOR} "${CPACK_HPCLAUNCH_EMULATOR}")
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/../tools/packages/bundle-libraries.sh
    ${CPACK_HPCLAUNCH_PROGRAM} ${prefix} "${CPACK_HPCLAUNCH_GLIBC}" ${CPACK_HPCLAUNCH_LINKED_IN})
