# Made from conf/chart by ./dev format. Change the chart, or patch this in kustomization.yaml.
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "htcondor-node"
  namespace: "interlink"
---
# Source: interlink-htcondor/templates/daemon.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: htcondor-node
  namespace: interlink
data:
  SidecarConfig.yaml: |
    ContainerRuntime: apptainer
    DataRootFolder: /var/lib/interlink-htcondor/data
    Kubernetes:
      Kubeconfig: in-cluster
      NodeCertificate: true
      RequestCertificate: false
    Link:
      Address: 0.0.0.0
      Port: 8443
      URL: wss://htcondor-node.interlink.svc:8443
    Node:
      KubeletPort: 10250
      Name: htcondor
    SidecarAddress: 127.0.0.1
    SidecarPort: 8000
---
# Source: interlink-htcondor/templates/daemon.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: htcondor-node
  namespace: interlink
  annotations:
    helm.sh/resource-policy: keep # it has the records of jobs that may still run
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: interlink-htcondor-node-htcondor
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], resourceNames: ["htcondor"], verbs: [get, update]}
  - {apiGroups: [""], resources: [nodes/status], resourceNames: ["htcondor"], verbs: [update]}
  # It patches only the tolerations of its own pods.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  # It follows its pods' claims to their volumes. All but `get` is for Policy.StorageClasses.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # Only for `check`, which prints the patch that keeps a DaemonSet off the node.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # For the callers of the kubelet's port.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Another must approve these. With the subresource nodeclient, the account could become any node.
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
---
# Source: interlink-htcondor/templates/access.yaml
# The cluster then approves a request that the node makes with its certificate, and for its own name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: interlink-htcondor-node-htcondor:renewal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:htcondor"}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: interlink-htcondor-node-htcondor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: interlink-htcondor-node-htcondor}
subjects:
  - {kind: ServiceAccount, name: "htcondor-node", namespace: "interlink"}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: interlink-htcondor-node-htcondor
  namespace: kube-node-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["htcondor", "htcondor.marks"], verbs: [get, update]}
---
# Source: interlink-htcondor/templates/access.yaml
# For the authority of the certificates that callers show at the kubelet's port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: interlink-htcondor-node-htcondor
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: "htcondor-node", namespace: "interlink"}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: interlink-htcondor-node-htcondor
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: interlink-htcondor-node-htcondor}
subjects:
  - {kind: ServiceAccount, name: "htcondor-node", namespace: "interlink"}

---
# Source: interlink-htcondor/templates/link.yaml
apiVersion: v1
kind: Service
metadata:
  name: htcondor-node
  namespace: interlink
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: interlink-htcondor
    app.kubernetes.io/instance: htcondor-node
  ports:
    - {name: link, port: 8443, targetPort: link, appProtocol: https}

---
# Source: interlink-htcondor/templates/daemon.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: htcondor-node
  namespace: interlink
spec:
  replicas: 1
  strategy: {type: Recreate} # a data directory has one daemon
  selector:
    matchLabels:
      app.kubernetes.io/name: interlink-htcondor
      app.kubernetes.io/instance: htcondor-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: interlink-htcondor
        app.kubernetes.io/instance: htcondor-node
      annotations:
        checksum/config: "0bbed3209743cbf31a32ca52d2e62db7f9e97df888f6c8555f3c6040c3cf3713"
    spec:
      serviceAccountName: htcondor-node
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: virtual-node.interlink/type, operator: DoesNotExist}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # keeps the pods' files private across restarts
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: "interlink-htcondor:2.0.0"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/interlink-htcondor/SidecarConfig.yaml
            - "--collector-host=htcondor-manager-0-0.htcondor"
            - "--schedd-host=submit@htcondor"
            - --token-file=/run/secrets/htcondor/token
          ports:
            - {name: kubelet, containerPort: 10250}
            - {name: link, containerPort: 8443}
          # This port is on loopback, which httpGet cannot reach. There is no readiness probe, since running jobs
          # need the link while the schedd is away too.
          startupProbe:
            exec: &alive
              command: [curl, --fail, --silent, --show-error, "http://127.0.0.1:8000/healthz"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec: *alive
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/interlink-htcondor, readOnly: true}
            - {name: data, mountPath: /var/lib/interlink-htcondor}
            - {name: tmp, mountPath: /tmp}
            - {name: htcondor-token, mountPath: /run/secrets/htcondor, readOnly: true}
      volumes:
        - name: config
          configMap: {name: htcondor-node}
        - name: data
          persistentVolumeClaim: {claimName: htcondor-node}
        - name: tmp
          emptyDir: {}
        - name: htcondor-token
          secret:
            secretName: "htcondor"
            items: [{key: token, path: token}]

---
# Source: interlink-htcondor/templates/access.yaml
# RBAC cannot hold a right to the pods or the volumes of one node, nor `create` to a name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: interlink-htcondor-node-htcondor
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
        request.userInfo.username in ["system:serviceaccount:interlink:htcondor-node", "system:node:htcondor"]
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
        !(variables.resource in ["nodes", "leases"]) || variables.after.metadata.name == "htcondor" ||
        (variables.resource == "leases" && variables.after.metadata.name == "htcondor.marks")
    # Pods with strong rights go by these labels.
    - reason: Forbidden
      message: the daemon may give its Node this label only if Node.Labels had it when the rights were applied
      expression: >-
        variables.resource != "nodes" || variables.labels.all(key,
        !key.matches(r"^(.*\.)?node-restriction\.kubernetes\.io/|^node-role\.kubernetes\.io/(control-plane|master)$") ||
        key == "htcondor.node-restriction.kubernetes.io/pod-network" || key in [] ||
        (key in variables.oldLabels && variables.oldLabels[key] == variables.labels[key]))
    - reason: Forbidden
      message: the daemon may write only the pods that are bound to its node
      expression: >-
        variables.resource != "pods" ||
        (request.operation != "CREATE" && variables.before.spec.?nodeName.orValue("") in ["htcondor"])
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
        variables.after.spec.csi.?volumeAttributes.?node.orValue("") == "htcondor" &&
        variables.after.spec.csi.all(key, key in ["driver", "volumeHandle", "volumeAttributes"]))
    - reason: Forbidden
      message: the daemon may ask only for a kubelet's certificates
      expression: >-
        variables.resource != "certificatesigningrequests" ||
        variables.after.spec.signerName in ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"]
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: interlink-htcondor-node-htcondor
spec:
  policyName: interlink-htcondor-node-htcondor
  validationActions: [Deny]
