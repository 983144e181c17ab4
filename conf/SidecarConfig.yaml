# A configuration for a shared pool. Every key is optional; docs/reference/configuration.md describes them all.
# Commented-out values are examples. `interlink-htcondor check --config FILE` tests your copy.

# interLink sends no credentials. Of this machine's users, only the daemon's own, root and SidecarUsers are served.
# On any address but loopback, whoever can connect from another machine can run jobs as this user.
SidecarAddress: 127.0.0.1
SidecarPort: 8000
# SidecarUsers: [1000] # interLink's, if it runs as another user
# Socket: /run/interlink-htcondor/plugin.sock
DataRootFolder: .interlink/
MaxPodLogSize: 64Mi
MaxTotalLogSize: 10Gi
DeleteUnaskedAfterSeconds: 3600 # for pods whose delete interLink has lost
# RegistryAuthFile: /etc/interlink-htcondor/registries.json

# AccessPoints: # in place of the schedd that the flags name
#   - {Name: north, Collector: cm.example.org, Schedd: ap1.example.org, MaxJobs: 20000}

# These are for the execute machines.
ContainerRuntime: apptainer
ImagePrefix: docker://
# SingularityPath: /cvmfs/oasis.opensciencegrid.org/mis/apptainer/bin/apptainer
# CommandPrefix: module load apptainer
# ImageCacheFolder: /scratch/interlink-images
# ImageCacheSize: 20Gi
# ImageOverrides:
#   "python:3.13": /cvmfs/images.example.org/python-3.13

# Kubernetes: # be a node without interLink
#   Kubeconfig: /etc/interlink-htcondor/kubeconfig
# Link: # for exec, port-forward and top; the execute machines must reach it
#   Address: 192.0.2.10

Network:
  Default: own # `host` puts pods on their machine's network

# Taints:
#   - {key: example.org/htcondor, effect: NoSchedule}

Capacity:
  # Mode: total # lets pods queue on a pool that is always full; the default as a node
  Quota: # the most that Kubernetes is offered
    CPU: 1000
    Memory: 4Ti
    Pods: 500
    GPU: 8

Node:
  Name: htcondor
  NotReadyAfterSeconds: 300 # of silence from the schedd, after which the node takes no new pods

# Inventory:
#   GPURegistry: /etc/interlink-htcondor/gpu-registry.yaml
#   Exclude:
#     Nodes: ['^login\d+\.']
#   Interconnect:
#     ResourcePatterns: [hca]

Job:
  DefaultCPU: 1
  DefaultMemory: 512Mi
  QueueTimeoutSeconds: 86400
  AllowedAttributes: [] # a pod can set no job attribute
  # Architectures: [x86_64, aarch64]
  # Requirements: TARGET.HasSingularity
  # Attributes: {ProjectName: example}
  # AccountingGroups: {physics: group_physics}

# Flavors: # chosen with the annotation htcondor-job.vk.io/flavor
#   long:
#     Attributes: {MaxRuntime: 604800}

# These are the defaults; docs/security.md says what each switch gives away.
Policy:
  HostMode: false
  ShellAnnotations: false
  HostNetwork: true
  HostPaths: [/cvmfs]
  RuntimeClasses: [nvidia, runc, crun]
  # Claims: {default/datasets: /data/shared, "*/reference": /data/reference}
  # NFS: {"nfs.example.org:/export": /mnt/export}
  # TransferURLs: ["https://data.example.org/users/"]
