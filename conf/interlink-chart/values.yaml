# Values for interLink's own Helm chart. docs/how-to/install-in-kubernetes.md has the commands.
nodeName: htcondor

plugin:
  enabled: true
  image: interlink-htcondor:2.0.0 # where you pushed the image of docker/Dockerfile
  args:
    - --config=/etc/interlink/plugin.yaml
    # These name the pool of `interlink-htcondor pool ensure --name htcondor --namespace interlink`.
    - --collector-host=htcondor-manager-0-0.htcondor
    - --schedd-host=submit@htcondor
    - --token-file=/run/secrets/htcondor/token
  address: http://127.0.0.1
  port: 8000
  # Any keys of docs/reference/configuration.md.
  config: |
    SidecarAddress: 127.0.0.1
    SidecarPort: 8000
    SidecarUsers: [65532] # the user of interLink's image
    DataRootFolder: /var/lib/interlink-htcondor/data
    ContainerRuntime: apptainer
    Policy: {}
  extraVolumeMounts:
    - {name: htcondor-data, mountPath: /var/lib/interlink-htcondor}
    - {name: htcondor-token, mountPath: /run/secrets/htcondor, readOnly: true}

interlink:
  enabled: true
  image: ghcr.io/interlink-hq/interlink/interlink:0.6.2
  address: http://127.0.0.1
  port: 3000

virtualNode:
  image: ghcr.io/interlink-hq/interlink/virtual-kubelet-inttw:0.6.2
  # It signs its own certificate. Set this to false where the API server verifies kubelets.
  disableCSR: true
  # The node's capacity until the first ping brings the pool's.
  resources: {CPUs: 1, memGiB: 1, pods: 1}

extraVolumes:
  - name: htcondor-data
    persistentVolumeClaim: {claimName: interlink-htcondor}
  - name: htcondor-token
    secret:
      secretName: htcondor
      items: [{key: token, path: token}]
