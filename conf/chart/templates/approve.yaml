{{- define "approveHook" -}}
helm.sh/hook: post-install,post-upgrade,post-rollback
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
{{- if .Values.nodeCertificate -}}
{{- $name := printf "%s-approve" .Release.Name -}}
{{- $clusterName := printf "%s:approve" (include "clusterName" .) -}}
# The Job below approves the daemon's first request for its certificate. These rights last only as long as it runs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    {{- include "approveHook" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  annotations:
    {{- include "approveHook" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], resourceNames: [{{ quote .Values.nodeName }}], verbs: [get]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [kubernetes.io/kube-apiserver-client-kubelet], verbs: [approve]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [{{ quote $clusterName }}], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  annotations:
    {{- include "approveHook" . | nindent 4 }}
    helm.sh/hook-weight: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    {{- include "approveHook" . | nindent 4 }}
    helm.sh/hook-weight: "2"
spec:
  backoffLimit: 0 # it gives up its rights when it fails, too
  activeDeadlineSeconds: 290 # within the five minutes that helm waits
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      # On the pool's node, the daemon would get this account's token.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchFields: [{key: metadata.name, operator: NotIn, values: [{{ quote .Values.nodeName }}]}]
                matchExpressions: [{key: virtual-node.interlink/type, operator: DoesNotExist}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: approve
          image: {{ include "image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - approve
            - --node={{ .Values.nodeName }}
            - --namespace={{ .Release.Namespace }}
            - --account={{ .Release.Name }}
            - --then-delete-binding={{ $clusterName }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
