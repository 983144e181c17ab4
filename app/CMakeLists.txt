add_executable(interlink-htcondor interlink-htcondor.cpp)
target_link_libraries(interlink-htcondor PRIVATE cli)
if(INTERLINK_STATIC)
  interlink_link_statically(interlink-htcondor)
endif()

add_executable(interlink-pod-runner interlink-pod-runner.cpp)
target_link_libraries(interlink-pod-runner PRIVATE runner-pod)
if(runner_is_static)
  interlink_link_statically(interlink-pod-runner)
  # Stripped, because every job carries a copy.
  target_link_options(interlink-pod-runner PRIVATE -s)
endif()

add_custom_target(programs DEPENDS check-includes interlink-htcondor interlink-pod-runner)
