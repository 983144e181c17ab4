apiVersion: v1
kind: Namespace
metadata:
  name: interlink
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: interlink-htcondor
automountServiceAccountToken: false
---
# What the Virtual Kubelet needs to be a node. It reads the Secrets of the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: interlink-htcondor
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [configmaps, namespaces, secrets, services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: interlink-htcondor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: interlink-htcondor}
subjects:
  - {kind: ServiceAccount, name: interlink-htcondor}
