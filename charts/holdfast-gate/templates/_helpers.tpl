{{- define "gate.selector" -}}
app.kubernetes.io/name: holdfast-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of a namespaced object, named after the release. */}}
{{- define "gate.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "gate.selector" . | nindent 2 }}
{{- end }}

{{- define "gate.clusterName" -}}
{{ printf "%s.%s" .Release.Name .Release.Namespace | quote }}
{{- end }}

{{- define "gate.host" -}}
{{ printf "%s.%s.svc" .Release.Name .Release.Namespace | quote }}
{{- end }}

{{- define "gate.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" .Release.Name) | quote }}
{{- end }}
