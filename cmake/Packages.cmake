# `cpack` makes a .deb of everything, and a tarball of the programs with the launcher's libraries.
# `cpack -G RPM` makes an RPM.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_VENDOR "The hpclaunch maintainers")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_FILE_NAME hpclaunch-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageKinds.cmake)
set(CPACK_HPCLAUNCH_PROGRAM ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/hpclaunch)
set(CPACK_HPCLAUNCH_EMULATOR ${CMAKE_CROSSCOMPILING_EMULATOR})
get_target_property(CPACK_HPCLAUNCH_RPATH hpclaunch-cli INSTALL_RPATH)
list(JOIN CPACK_HPCLAUNCH_RPATH : CPACK_HPCLAUNCH_RPATH)
if(HPCLAUNCH_PORTABLE)
  set(HPCLAUNCH_LAUNCHER_GLIBC ${HPCLAUNCH_PORTABLE_GLIBC} CACHE STRING
    "The latest glibc that the launcher and its bundled libraries may need")
  set(CPACK_HPCLAUNCH_GLIBC ${HPCLAUNCH_LAUNCHER_GLIBC})
  set(CPACK_HPCLAUNCH_LINKED_IN ${HPCLAUNCH_CUDA_RUNTIME})
endif()

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It renders batch scripts, submits them over SSH and judges each job. Its allreduce
and embedding workloads check every value, and name the node at fault.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# ssh reads ssh_config for both transports.
set(CPACK_DEBIAN_PACKAGE_DEPENDS openssh-client)
# For the sandbox, and for linking the library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "munge, slurmctld, slurmd, slurm-client, openssh-server, iproute2, nftables, \
libboost-program-options-dev, libfmt-dev, libpugixml-dev, libre2-dev, libssh-dev, libssl-dev, \
libutf8proc-dev, libyaml-cpp-dev")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_DEBIAN_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_REQUIRES "bash, /usr/bin/ssh")
set(CPACK_RPM_PACKAGE_RELOCATABLE ON)
# Other packages own these.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/share/man /usr/share/man/man1 /usr/share/zsh
  /usr/share/zsh/site-functions /usr/share/bash-completion /usr/share/bash-completion/completions)
# rpmbuild would rewrite files that cpack has listed already. Its links by build id would clash with
# another package's copy of a bundled library.
set(CPACK_RPM_SPEC_MORE_DEFINE "%global __os_install_post %{nil}\n%global _build_id_links none")
include(CPack)
