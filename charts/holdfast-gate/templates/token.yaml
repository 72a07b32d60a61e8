apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gate.tokenSecret" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gate.selector" . | nindent 4 }}
data:
  token: {{ include "gate.token" . | b64enc | quote }}
