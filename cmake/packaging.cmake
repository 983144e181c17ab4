install(TARGETS interlink-htcondor interlink-pod-runner)
