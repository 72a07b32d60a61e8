apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "gate.clusterName" . }}
  {{- if not .Values.tls.secretName }}
  annotations:
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" .Release.Namespace .Release.Name | quote }}
  {{- end }}
webhooks:
  - name: upgrades.gate.holdfast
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
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: {{ toJson .Values.webhook.resources }}
    # No other Secret is ever sent to the gate.
    objectSelector:
      matchLabels: {owner: helm}
      matchExpressions:
        - {key: status, operator: In, values: [pending-upgrade, pending-rollback]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ prepend .Values.webhook.exemptNamespaces .Release.Namespace | toJson }}
