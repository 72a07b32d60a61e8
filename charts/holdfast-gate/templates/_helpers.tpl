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

{{- define "gate.tokenSecret" -}}
{{ printf "%s-token" .Release.Name }}
{{- end }}

{{/* The secret in the webhook's path: the one given, else the one in use, else a new one. All templates get the same. */}}
{{- define "gate.token" -}}
{{- if not .Values.webhook.token }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "gate.tokenSecret" .) | dig "data" "token" "" | b64dec }}
{{- $_ := set .Values.webhook "token" ($stored | default (randAlphaNum 64 | sha256sum)) }}
{{- end }}
{{- if not (regexMatch "^[a-z0-9]{32,253}$" (toString .Values.webhook.token)) }}
{{- fail "webhook.token takes 32 to 253 lower-case letters and digits; `openssl rand -hex 32` gives such" }}
{{- end }}
{{- .Values.webhook.token }}
{{- end }}
