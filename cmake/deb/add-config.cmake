# Runs in CPack. Only the .deb has a file in /etc, so that the other forms can go under any prefix.
if(CPACK_GENERATOR STREQUAL DEB)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/../../conf/access-point.yaml
                 ${CPACK_TEMPORARY_DIRECTORY}/etc/interlink-htcondor/SidecarConfig.yaml COPYONLY NO_SOURCE_PERMISSIONS)
endif()
