{{- /* `interlink-htcondor join` has this file built in. It sets these variables itself, and below them it knows only a
variable, and `if` with a variable on a line of its own. */ -}}
{{- $account := .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- $name := include "clusterName" . }}
{{- $node := .Values.nodeName }}
{{- $nodesOfPods := toJson (prepend (default list .Values.formerNodeNames) .Values.nodeName) }}
{{- $nodeLabels := toJson (dig "Node" "Labels" dict .Values.config | default dict | keys | sortAlpha) }}
{{- $hasPodNetwork := .Values.network.podCIDR }}
{{- $hasNodeCertificate := .Values.nodeCertificate }}
{{- $requestsCertificates := or .Values.nodeCertificate .Values.requestCertificate }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "{{ $account }}"
  namespace: "{{ $namespace }}"
{{- if $hasNodeCertificate }}
---
# RBAC cannot hold a right to the pods or the volumes of one node, nor `create` to a name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [nodes, nodes/status, pods, pods/status, pods/eviction, persistentvolumes]}
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
      - {apiGroups: [certificates.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [certificatesigningrequests]}
  matchConditions:
    # The node's own user is here for clusters without the admission plugin NodeRestriction.
    - name: is-the-daemon
      expression: >-
        request.userInfo.username in ["system:serviceaccount:{{ $namespace }}:{{ $account }}", "system:node:{{ $node }}"]
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: before, expression: "dyn(request.operation == 'CREATE' ? object : oldObject)"}
    - {name: after, expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"}
    - {name: oldLabels, expression: "request.operation == 'CREATE' ? {} : variables.before.metadata.?labels.orValue({})"}
    - {name: labels, expression: "variables.after.metadata.?labels.orValue({})"}
  validations:
    - reason: Forbidden
      message: the daemon may write only its own Node and Lease
      expression: >-
        !(variables.resource in ["nodes", "leases"]) || variables.after.metadata.name == "{{ $node }}" ||
        (variables.resource == "leases" && variables.after.metadata.name == "{{ $node }}.marks")
    # Pods with strong rights go by these labels.
    - reason: Forbidden
      message: the daemon may give its Node this label only if Node.Labels had it when the rights were applied
      expression: >-
        variables.resource != "nodes" || variables.labels.all(key,
        !key.matches(r"^(.*\.)?node-restriction\.kubernetes\.io/|^node-role\.kubernetes\.io/(control-plane|master)$") ||
        key == "htcondor.node-restriction.kubernetes.io/pod-network" || key in {{ $nodeLabels }} ||
        (key in variables.oldLabels && variables.oldLabels[key] == variables.labels[key]))
    - reason: Forbidden
      message: the daemon may write only the pods that are bound to its node
      expression: >-
        variables.resource != "pods" ||
        (request.operation != "CREATE" && variables.before.spec.?nodeName.orValue("") in {{ $nodesOfPods }})
    - reason: Forbidden
      message: the daemon may not change a pod's labels, owners or resource claims
      expression: >-
        variables.resource != "pods" || request.operation != "UPDATE" || (variables.labels == variables.oldLabels &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences &&
        variables.after.?status.?resourceClaimStatuses == variables.before.?status.?resourceClaimStatuses)
    # A node may read the Secrets that its pods' volumes name, so a source has none of the members that name one.
    - reason: Forbidden
      message: the daemon may write only the volumes of its own shared folders, and may not change their spec
      expression: >-
        variables.resource != "persistentvolumes" || (variables.after.spec == variables.before.spec &&
        variables.after.spec.?csi.?driver.orValue("") == "shared-folder.htcondor-job.vk.io" &&
        variables.after.spec.csi.?volumeAttributes.?node.orValue("") == "{{ $node }}" &&
        variables.after.spec.csi.all(key, key in ["driver", "volumeHandle", "volumeAttributes"]))
    - reason: Forbidden
      message: the daemon may ask only for a kubelet's certificates
      expression: >-
        variables.resource != "certificatesigningrequests" ||
        variables.after.spec.signerName in ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
# The cluster then approves a request that the node makes with its certificate, and for its own name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:renewal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:{{ $node }}"}
---
# For the authority of the certificates that callers show at the kubelet's port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: "{{ $account }}", namespace: "{{ $namespace }}"}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], resourceNames: ["{{ $node }}"], verbs: [get, update]}
  - {apiGroups: [""], resources: [nodes/status], resourceNames: ["{{ $node }}"], verbs: [update]}
  # It patches only the tolerations of its own pods.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  {{- if not $hasNodeCertificate }}
  # These make the account an administrator in effect.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  {{- end }}
  # It follows its pods' claims to their volumes. All but `get` is for Policy.StorageClasses.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # Only for `check`, which prints the patch that keeps a DaemonSet off the node.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # For the callers of the kubelet's port.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if $hasPodNetwork }}
  # For the Services and NetworkPolicies of its pods, and for the node that has an address.
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies, servicecidrs], verbs: [list, watch]}
  {{- end }}
  {{- if $requestsCertificates }}
  # Another must approve these. With the subresource nodeclient, the account could become any node.
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: "{{ $account }}", namespace: "{{ $namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["{{ $node }}", "{{ $node }}.marks"], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: "{{ $account }}", namespace: "{{ $namespace }}"}
