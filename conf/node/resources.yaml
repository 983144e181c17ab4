# Made from conf/chart by ./dev format. Change the chart, or patch this in kustomization.yaml.
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: htcondor-node
  namespace: interlink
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
  # RBAC cannot tie `create` to a name.
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], resourceNames: ["htcondor"], verbs: [get, update]}
  - {apiGroups: [""], resources: [nodes/status], resourceNames: ["htcondor"], verbs: [update]}
  # It patches only the tolerations of its own pods.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  # It cannot list these, and reads only those that its pods name.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  # It follows its pods' claims to their volumes. All but `get` is for Policy.StorageClasses.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # Only for `check`, which prints the patch that keeps a DaemonSet off the node.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # For the callers of the kubelet's port.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: interlink-htcondor-node-htcondor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: interlink-htcondor-node-htcondor}
subjects:
  - {kind: ServiceAccount, name: htcondor-node, namespace: interlink}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: interlink-htcondor-node-htcondor
  namespace: kube-node-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["htcondor"], verbs: [get, update]}
---
# Source: interlink-htcondor/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: interlink-htcondor-node-htcondor
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: interlink-htcondor-node-htcondor}
subjects:
  - {kind: ServiceAccount, name: htcondor-node, namespace: interlink}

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
        checksum/config: "24401a87287fbf409d1744e2f7cf022de1b96c2ec2404b9700952da6ad2f63a9"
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
          image: "interlink-htcondor:1.1.0"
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
