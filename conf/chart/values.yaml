# docs/how-to/install-in-kubernetes.md says what to set first.
image:
  repository: interlink-htcondor # where you pushed the image of docker/Dockerfile
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

nodeName: htcondor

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
