# A pool on Kubernetes, for `interlink-htcondor pool ensure --spec FILE`. Only Name is needed;
# see docs/how-to/run-a-pool-on-kubernetes.md.
Name: htcondor
# Namespace: interlink
Size: 2 # execute nodes
Workload: jobset # or statefulset, which needs no JobSet controller and can be resized without a restart
# DeadlineSeconds: 86400

Queue: # the claim on which jobs outlive the submit pod
  Size: 10Gi
  # StorageClass: standard
  # Ephemeral: true # makes no claim

# The target `pool` of docker/Dockerfile. These three can also be set for each role.
Image: interlink-htcondor-pool
# PullSecret: registry-login
# SecurityContext: {runAsUser: 1000, privileged: true} # for clusters without user namespaces for pods

Manager:
  Resources:
    Requests: {cpu: 100m, memory: 256Mi}

Submit:
  Resources:
    Requests: {cpu: 500m, memory: 1Gi}

Execute:
  Resources: # each node offers its limits to HTCondor
    Requests: {cpu: 4, memory: 8Gi}
    Limits: {cpu: 4, memory: 8Gi}
  # Environment: {TZ: UTC}
  # EnvironmentSecret: site-settings
  # WorkingFolder: /tmp
  Init: |
    echo 'MachineMaxVacateTime = 120' >>"$CONDOR_CONFIG"
