apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "gate.clusterName" . }}
  {{- if eq (include "gate.issuer" .) "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" .Release.Namespace .Release.Name | quote }}
  {{- end }}
webhooks:
  - name: upgrades.gate.holdfast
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
    {{- include "gate.webhook" . | nindent 4 }}
  - name: claims.gate.holdfast
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}
    {{- include "gate.webhook" . | nindent 4 }}
        - {key: holdfast/guard-claims, operator: NotIn, values: ["false"]}
