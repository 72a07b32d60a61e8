apiVersion: v1
kind: Service
metadata: {{- include "gate.metadata" . | nindent 2 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/scheme: https
    prometheus.io/port: "8443"
spec:
  selector: {{- include "gate.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- with .Values.networkPolicy.from }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gate.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "gate.selector" $ | nindent 6 }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: https}]
{{- end }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "gate.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gate.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: {{ include "gate.host" . }}
        ca:
          secret: {name: {{ include "gate.tlsSecret" . }}, key: ca.crt}
{{- end }}
