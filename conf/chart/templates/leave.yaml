{{- /* `helm uninstall` runs `leave` first. `lookup` finds nothing in `helm template`, whose output some tools apply
hooks and all, which would drain the node at each install. */ -}}
{{- if lookup "v1" "ServiceAccount" .Release.Namespace "" -}}
{{- $account := printf "%s-leave" .Release.Name -}}
{{- $name := printf "%s:leave" (include "clusterName" .) -}}
{{- $node := .Values.nodeName -}}
{{- $shortLived := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" | toJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ $shortLived }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  annotations: {{ $shortLived }}
rules:
  - {apiGroups: [""], resources: [nodes], resourceNames: [{{ quote $node }}], verbs: [get, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # For the daemon's finalizer. Volumes may be left from a class that the config no longer has.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  annotations: {{ $shortLived }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: kube-node-lease
  annotations: {{ $shortLived }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $node }}], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: kube-node-lease
  annotations: {{ $shortLived }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded # one that has failed keeps its log
spec:
  backoffLimit: 0
  # Within the five minutes that helm waits, so that it sees the failure and takes the rights away.
  activeDeadlineSeconds: 290
  template:
    metadata:
      labels:
        app.kubernetes.io/name: interlink-htcondor-leave
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account }}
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchFields: [{key: metadata.name, operator: NotIn, values: [{{ quote $node }}]}]
                matchExpressions: [{key: virtual-node.interlink/type, operator: DoesNotExist}]
        # It shares the daemon's volume. The term selects this pod too, so without a daemon any machine will do.
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
                matchExpressions:
                  - {key: app.kubernetes.io/name, operator: In, values: [interlink-htcondor, interlink-htcondor-leave]}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: leave
          image: {{ include "image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - leave
            - {{ printf "--confirm=%s" $node | quote }}
            - --keep-account
            - --timeout=240
            - --config=/etc/interlink-htcondor/SidecarConfig.yaml
            {{- with .Values.htcondor.collector }}
            - {{ printf "--collector-host=%s" . | quote }}
            {{- end }}
            {{- with .Values.htcondor.schedd }}
            - {{ printf "--schedd-host=%s" . | quote }}
            {{- end }}
            {{- if .Values.htcondor.tokenSecret }}
            - --token-file=/run/secrets/htcondor/token
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/interlink-htcondor, readOnly: true}
            - {name: data, mountPath: /var/lib/interlink-htcondor}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.htcondor.tokenSecret }}
            - {name: htcondor-token, mountPath: /run/secrets/htcondor, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}}
        - name: tmp
          emptyDir: {}
        {{- with .Values.htcondor.tokenSecret }}
        - name: htcondor-token
          secret:
            secretName: {{ quote . }}
            items: [{key: token, path: token}]
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
