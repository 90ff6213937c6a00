# Run by cpack between installing and packing the tarball.
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/../tools/bundle-libraries.sh ${CPACK_HPCLAUNCH_PROGRAM}
    ${CPACK_TEMPORARY_DIRECTORY})
