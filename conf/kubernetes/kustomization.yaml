# The virtual node: `kubectl apply -k conf/kubernetes`. docs/how-to/install-in-kubernetes.md says what to change first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: interlink

resources:
  - access.yaml
  - virtual-node.yaml

images:
  - name: interlink-htcondor
    newName: interlink-htcondor # where you pushed the image of docker/Dockerfile

configMapGenerator:
  - name: interlink-htcondor
    files:
      - SidecarConfig.yaml
      - InterLinkConfig.yaml
      - VirtualKubeletConfig.yaml
  # These name the pool of `interlink-htcondor pool ensure --name htcondor --namespace interlink`.
  - name: interlink-htcondor-pool
    literals:
      - COLLECTOR_HOST=htcondor-manager-0-0.htcondor
      - SCHEDD_NAME=submit@htcondor
