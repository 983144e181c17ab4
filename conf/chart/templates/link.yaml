{{- if .Values.link.enabled -}}
{{- with .Values.link -}}
{{- if not (or (eq .service.type "ClusterIP") .url .ingress.enabled) -}}
{{- fail (printf "link.service.type %s needs link.url, such as wss://HOST:PORT: the address at which the execute machines reach that Service" .service.type) -}}
{{- end -}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  {{- with .Values.link.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.link.service.type }}
  selector:
    {{- include "labels" . | nindent 4 }}
  ports:
    - {name: link, port: {{ .Values.link.service.port }}, targetPort: link, appProtocol: https}
{{- with .Values.link.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $.Release.Namespace }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ required "link.ingress.host is required" .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}, port: {name: link}}
{{- end }}
{{- end }}
{{- end }}
