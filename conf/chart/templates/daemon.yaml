apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
data:
  SidecarConfig.yaml: |
    {{- include "config" . | nindent 4 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/resource-policy: keep # it has the records of jobs that may still run
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.storage.size }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: 1
  strategy: {type: Recreate} # a data directory has one daemon
  selector:
    matchLabels:
      {{- include "labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "config" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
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
          image: {{ include "image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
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
          ports:
            - {name: kubelet, containerPort: 10250}
            {{- if .Values.link.enabled }}
            - {name: link, containerPort: 8443}
            {{- end }}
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
