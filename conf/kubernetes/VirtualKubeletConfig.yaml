# For interLink's Virtual Kubelet.
InterlinkURL: http://127.0.0.1
InterlinkPort: "3000"
# It signs its own certificate. Remove this where the API server verifies kubelets;
# see docs/how-to/install-in-kubernetes.md.
DisableCSR: true
# The node's capacity until the first ping brings the pool's.
Resources: {CPU: "1", Memory: 1Gi, Pods: "1"}
