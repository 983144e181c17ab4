{{- if .Values.network.podCIDR -}}
{{- $agent := .Values.network.agent -}}
{{- $name := printf "%s-network-agent" .Release.Name -}}
{{- $namespace := default .Release.Namespace $agent.namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "agentClusterName" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # The API server has no such subresource. The daemon asks whether a caller has this right, and lets it attach if so.
  - {apiGroups: [""], resources: [nodes/pod-network], resourceNames: [{{ quote .Values.nodeName }}], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "agentClusterName" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "agentClusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
spec:
  # No surge: a device has one agent at a time.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%}}
  selector:
    matchLabels:
      {{- include "agentLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "agentLabels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet # the link's URL may name a Service
      {{- with $agent.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchFields: [{key: metadata.name, operator: NotIn, values: [{{ quote .Values.nodeName }}]}]
                matchExpressions:
                  - {key: virtual-node.interlink/type, operator: DoesNotExist}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - {key: liqo.io/type, operator: NotIn, values: [virtual-node]}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
      securityContext:
        # Kubernetes gives an added capability to no other user.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: {{ include "image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [network-agent, {{ printf "--pool-node=%s" .Values.nodeName | quote }}]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson $agent.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $agent.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
            {{- end }}
          volumeMounts:
            - {name: tun, mountPath: /dev/net/tun}
      volumes:
        - name: tun
          hostPath: {path: /dev/net/tun, type: CharDevice}
{{- end }}
