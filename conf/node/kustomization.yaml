# The daemon as a node, without Helm: `kubectl apply -k conf/node`.
# docs/how-to/install-in-kubernetes.md says what to change first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespace.yaml
  - resources.yaml

images:
  - name: interlink-htcondor
    newName: interlink-htcondor # where you pushed the image of docker/Dockerfile
