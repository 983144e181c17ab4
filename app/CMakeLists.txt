add_executable(interlink-htcondor interlink-htcondor.cpp)
target_link_libraries(interlink-htcondor PRIVATE cli)
if(INTERLINK_STATIC)
  target_link_options(interlink-htcondor PRIVATE -static)
endif()

add_executable(interlink-pod-runner interlink-pod-runner.cpp)
target_link_libraries(interlink-pod-runner PRIVATE runner-pod)
if(runner_is_static)
  # Stripped, because every job carries a copy.
  target_link_options(interlink-pod-runner PRIVATE -static -s)
endif()

add_custom_target(programs DEPENDS check-includes interlink-htcondor interlink-pod-runner)
