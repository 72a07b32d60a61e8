apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "gate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gate.selector" . | nindent 8 }}
      annotations:
        # The policy is read once, so a new one takes new pods.
        checksum/policy: {{ toJson .Values.policy | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gate.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gate
          image: {{ printf "%s:%s" (required "set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args:
            - gate
            - --listen=:8443
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --token-file=/token/token
            - --policy=/config/policy.yaml
            {{- if not .Values.rbac.dryRuns }}
            - --probe=none
            {{- end }}
            {{- if .Values.tls.clientCA }}
            - --client-ca=/config/client-ca.crt
            {{- end }}
            {{- if .Values.warnOnly }}
            - --warn-only
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "gate.tlsSecret" . }}
        - name: token
          secret:
            secretName: {{ include "gate.tokenSecret" . | quote }}
        - name: config
          configMap:
            name: {{ .Release.Name | quote }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gate.selector" . | nindent 6 }}
