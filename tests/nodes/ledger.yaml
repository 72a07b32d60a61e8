{{- /* An application that appends each request's number to a file, and only then answers. */}}
{{- define "claim" }}
accessModes: [{{ .Values.mode | default "ReadWriteOnce" }}]
storageClassName: {{ .Values.class | default "slow" }}
resources: {requests: {storage: {{ .Values.size | default "2Gi" }}}}
{{- end }}
{{- $claim := .Values.claim | default "data" }}
{{- $label := .Values.label | default "ledger" }}
{{- if not .Values.replicas }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $claim }}}
spec: {{ include "claim" . | nindent 2 }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata: {name: ledger}
spec: {selector: {app: {{ $label }}}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: {{ if .Values.replicas }}StatefulSet{{ else }}Deployment{{ end }}
metadata: {name: {{ .Values.name | default "ledger" }}}
spec:
  selector: {matchLabels: {app: {{ $label }}}}
  {{- if .Values.replicas }}
  replicas: {{ .Values.replicas }}
  serviceName: ledger
  {{- with .Values.partition }}
  updateStrategy: {rollingUpdate: {partition: {{ . }}}}
  {{- end }}
  persistentVolumeClaimRetentionPolicy: {whenScaled: {{ .Values.whenScaled | default "Retain" }}}
  volumeClaimTemplates:
    - metadata: {name: {{ $claim }}}
      spec: {{ include "claim" . | nindent 8 }}
  {{- else }}
  strategy: {type: Recreate}
  {{- end }}
  template:
    metadata: {labels: {app: {{ $label }}}}
    spec:
      automountServiceAccountToken: false
      {{- with .Values.user }}
      securityContext: {runAsNonRoot: true, runAsUser: {{ . }}, runAsGroup: {{ . }}, fsGroup: {{ . }}, seccompProfile: {type: RuntimeDefault}}
      {{- end }}
      containers:
        - name: main
          image: local.test/busybox:{{ .Values.tag | default 1 }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command:
            - sh
            - -c
            - |-
              mkdir -p /tmp/cgi-bin && cd /tmp
              printf '#!/bin/sh\necho $QUERY_STRING >>/data/records && echo && echo written\n' >cgi-bin/add
              chmod +x cgi-bin/add
              trap 'sleep {{ .Values.stopSeconds | default 0 }}; exit' TERM
              httpd -f -p 8080 & wait
          volumeMounts: [{name: {{ $claim }}, mountPath: /data}]
      {{- if not .Values.replicas }}
      volumes: [{name: {{ $claim }}, persistentVolumeClaim: {claimName: {{ $claim }}}}]
      {{- end }}
{{- if .Values.extras }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: ledger}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ledger}, maxReplicas: 2}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: audit}
spec:
  schedule: "0 0 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "local.test/busybox:1"}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: {{ $claim }}}}]
{{- end }}
{{- with .Values.minAvailable }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec: {minAvailable: {{ . }}, selector: {matchLabels: {app: ledger}}}
{{- end }}
{{- if .Values.fails }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: fails, annotations: {helm.sh/hook: {{ .Values.fails }}}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers: [{name: main, image: "local.test/busybox:1", command: ["false"]}]
{{- end }}
