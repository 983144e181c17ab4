# The daemon's configuration in a container. docs/reference/configuration.md describes every key.
# interLink shares the pod's loopback, and nothing else should reach the daemon.
SidecarAddress: 127.0.0.1
SidecarPort: 8000
SidecarUsers: [65532] # the user of interLink's image, unless the pod's runAsUser replaces it
DataRootFolder: /var/lib/interlink-htcondor/data
ContainerRuntime: apptainer
Policy: {} # no host mode, no shell annotations, and no host path outside /cvmfs
