{{/* Cluster-wide objects are named after the node, so that two releases do not collide. */}}
{{- define "clusterName" -}}
interlink-htcondor-node-{{ .Values.nodeName }}
{{- end }}

{{- define "labels" -}}
app.kubernetes.io/name: interlink-htcondor
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "agentClusterName" -}}
interlink-htcondor-agent-{{ .Values.nodeName }}
{{- end }}

{{/* The link's Service must not select these. */}}
{{- define "agentLabels" -}}
app.kubernetes.io/name: interlink-htcondor-network-agent
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "image" -}}
{{ printf "%s:%s" .Values.image.repository (toString (default .Chart.AppVersion .Values.image.tag)) | quote }}
{{- end }}

{{- define "linkURL" -}}
{{- if .Values.link.url -}}
{{ .Values.link.url }}
{{- else if .Values.link.ingress.enabled -}}
wss://{{ .Values.link.ingress.host }}
{{- else -}}
wss://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.link.service.port }}
{{- end }}
{{- end }}

{{/* The user's keys, beneath those that the pod's layout fixes. */}}
{{- define "config" -}}
{{- $fixed := dict "DataRootFolder" "/var/lib/interlink-htcondor/data" "SidecarAddress" "127.0.0.1" "SidecarPort" 8000 -}}
{{- $_ := set $fixed "Node" (dict "Name" .Values.nodeName "KubeletPort" 10250) -}}
{{- $_ := set $fixed "Kubernetes" (dict "Kubeconfig" "in-cluster" "NodeCertificate" .Values.nodeCertificate "RequestCertificate" .Values.requestCertificate) -}}
{{- if .Values.link.enabled -}}
{{- $_ := set $fixed "Link" (dict "Address" "0.0.0.0" "Port" 8443 "URL" (include "linkURL" .)) -}}
{{- end -}}
{{- with .Values.network -}}
{{- if .podCIDR -}}
{{- if not $.Values.link.enabled }}{{ fail "network.podCIDR needs link.enabled" }}{{ end -}}
{{- $network := dict "PodCIDR" .podCIDR -}}
{{- with .clusterDNS }}{{ $_ := set $network "ClusterDNS" . }}{{ end -}}
{{- with .clusterDomain }}{{ $_ := set $network "ClusterDomain" . }}{{ end -}}
{{- $_ := set $fixed "Network" $network -}}
{{- else if dig "Network" "PodCIDR" "" $.Values.config -}}
{{- fail "set network.podCIDR and not config.Network.PodCIDR, so that the chart installs the agents too" -}}
{{- end -}}
{{- end -}}
{{ toYaml (mergeOverwrite (deepCopy .Values.config) $fixed) }}
{{- end }}
