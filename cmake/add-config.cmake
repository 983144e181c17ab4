# Runs in CPack. The tarball has no file in /etc, so that it can go under any prefix.
if(CPACK_GENERATOR MATCHES "DEB|RPM")
  configure_file(${CMAKE_CURRENT_LIST_DIR}/../conf/access-point.yaml
                 ${CPACK_TEMPORARY_DIRECTORY}/etc/interlink-htcondor/SidecarConfig.yaml COPYONLY NO_SOURCE_PERMISSIONS)
endif()
