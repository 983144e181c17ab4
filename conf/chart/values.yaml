# docs/how-to/install-in-kubernetes.md says what to set first.
image:
  repository: interlink-htcondor # where you pushed the image of docker/Dockerfile
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

nodeName: htcondor
formerNodeNames: [] # after a change of nodeName, for as long as the old name has pods

# The daemon reads its pods' Secrets and gets their tokens as system:node:NAME, with a certificate like a kubelet's.
# false is for clusters that sign no such certificates. The account can then read every Secret and make any token.
nodeCertificate: true

# These name the pool of `interlink-htcondor pool ensure --name htcondor` in the same namespace.
htcondor:
  collector: htcondor-manager-0-0.htcondor
  schedd: submit@htcondor
  tokenSecret: htcondor # has an IDTOKEN under the key `token`; "" for none

# Any keys of docs/reference/configuration.md.
config:
  ContainerRuntime: apptainer

# Ask the cluster to sign the kubelet port's certificate, for API servers that verify it.
requestCertificate: false

# For kubectl exec, cp, port-forward and top: each job calls the daemon.
link:
  enabled: true
  url: "" # what the execute machines dial; default: the Ingress's host, or else the Service's name
  service:
    type: ClusterIP
    port: 8443
    annotations: {}
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecret: ""
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS

# With a range, the pool's pods are part of the cluster's network, and each real node runs an agent. It needs the link.
network:
  podCIDR: "" # such as 10.250.0.0/16; no node, pod or Service of the cluster may have an address in it
  clusterDNS: "" # default: the address of the Service kube-system/kube-dns
  clusterDomain: "" # default: cluster.local
  agent:
    namespace: "" # it must exist and admit pods of the level `privileged`; default: the release's
    privileged: false # for a runtime that keeps /dev/net/tun from other containers, such as runc 1.2.0 to 1.2.3
    priorityClassName: system-node-critical
    nodeSelector: {kubernetes.io/os: linux}
    resources:
      requests: {cpu: 50m, memory: 32Mi}
      limits: {memory: 256Mi}

storage:
  size: 20Gi
  className: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
