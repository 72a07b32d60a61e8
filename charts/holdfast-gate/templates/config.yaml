apiVersion: v1
kind: ConfigMap
metadata: {{- include "gate.metadata" . | nindent 2 }}
data:
  policy.yaml: {{ dict "apiVersion" "holdfast/v1" "kind" "Policy" "spec" .Values.policy | toYaml | toJson }}
  {{- with .Values.tls.clientCA }}
  client-ca.crt: {{ toJson . }}
  {{- end }}
