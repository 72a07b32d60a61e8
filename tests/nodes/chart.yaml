{{- range $kind := list "Deployment" "StatefulSet" "DaemonSet" }}
{{- $labels := dict "app" $.Values.app "kind" (lower $kind) | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ lower $kind }}}
spec: {selector: {{ $labels }}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata: {name: {{ lower $kind }}}
spec:
  {{- if ne $kind "DaemonSet" }}
  replicas: 2
  {{- end }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
      - name: main
        image: local.test/busybox:{{ $.Values.tag }}
        command: [sh, -c, "trap exit TERM; sleep 2; hostname >/tmp/index.html; httpd -f -h /tmp & wait"]
        readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 30}
        # As in any rolling update, a pod must serve until kube-proxy has seen it go.
        lifecycle: {preStop: {sleep: {seconds: 8}}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: local.test/busybox:1
        command: [sh, -c, "wget -qO- http://$DEPLOYMENT_SERVICE_HOST/ http://$STATEFULSET_SERVICE_HOST/"]
{{- end }}
