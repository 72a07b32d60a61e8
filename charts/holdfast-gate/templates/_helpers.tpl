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

{{/* Who makes the certificate. */}}
{{- define "gate.issuer" -}}
{{- if .Values.tls.secretName }}user
{{- else if or .Values.tls.issuerRef (.Capabilities.APIVersions.Has "cert-manager.io/v1") }}cert-manager
{{- else }}chart
{{- end }}
{{- end }}

{{- define "gate.tlsSecret" -}}
{{- $suffix := eq (include "gate.issuer" .) "chart" | ternary "own-tls" "tls" -}}
{{ .Values.tls.secretName | default (printf "%s-%s" .Release.Name $suffix) | quote }}
{{- end }}

{{/* The data of the chart's own certificate, as JSON: the one in use, else a new one. All templates get the same. */}}
{{- define "gate.certificate" -}}
{{- if not .Values.tls.made }}
{{- $data := lookup "v1" "Secret" .Release.Namespace (include "gate.tlsSecret" . | trimAll "\"") | dig "data" dict }}
{{- if not $data }}
{{- $host := include "gate.host" . | trimAll "\"" }}
{{- $authority := genCA "holdfast-gate-ca" 3650 }}
{{- $pair := genSignedCert "holdfast-gate" nil (list $host) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $_ := set .Values.tls "made" $data }}
{{- end }}
{{- toJson .Values.tls.made }}
{{- end }}

{{/* What both webhooks have. */}}
{{- define "gate.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
# A gate that is down must not stop the upgrade that would mend it.
failurePolicy: Ignore
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ .Release.Name | quote }}
    namespace: {{ .Release.Namespace | quote }}
    path: /validate/{{ include "gate.token" . }}
  {{- if .Values.tls.secretName }}
  caBundle: {{ required "tls.secretName needs tls.caBundle" .Values.tls.caBundle | b64enc }}
  {{- else if eq (include "gate.issuer" .) "chart" }}
  caBundle: {{ get (include "gate.certificate" . | fromJson) "ca.crt" }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ prepend .Values.webhook.exemptNamespaces .Release.Namespace | toJson }}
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
