{{- if eq (include "gate.issuer" .) "chart" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gate.tlsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gate.selector" . | nindent 4 }}
type: kubernetes.io/tls
data: {{ include "gate.certificate" . }}
{{- else if eq (include "gate.issuer" .) "cert-manager" }}
{{- $authority := printf "%s-ca" .Release.Name }}
{{- if not .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "gate.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
# An authority that outlasts the certificate, so that a renewal needs no new bundle in the webhook.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $authority | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: {{ $authority | quote }}
  secretName: {{ $authority | quote }}
  duration: 87600h
  issuerRef: {kind: Issuer, name: {{ .Release.Name | quote }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $authority | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  ca: {secretName: {{ $authority | quote }}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "gate.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "gate.tlsSecret" . }}
  dnsNames: [{{ include "gate.host" . }}]
  issuerRef: {{ .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" $authority) | toJson }}
{{- end }}
