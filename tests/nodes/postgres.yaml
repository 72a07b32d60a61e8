{{- /* One PostgreSQL that passes the restricted level, with its files in a subPath. */}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: {{ .Values.class | default "slow" }}
  resources: {requests: {storage: 32Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {selector: {app: db}, ports: [{port: 80, targetPort: 5432}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: db
          image: local.test/postgres:{{ .Values.tag | default 1 }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command:
            - sh
            - -c
            - |-
              cd /data
              [ -d pg ] || { initdb -D pg -A trust --no-sync && echo 'host all all all trust' >>pg/pg_hba.conf; }
              chmod 700 pg
              postgres -D pg -c listen_addresses='*' -c unix_socket_directories=/tmp &
              trap 'kill -INT $!; wait' TERM
              wait
          readinessProbe: {exec: {command: [pg_isready, -h, /tmp]}, periodSeconds: 1, timeoutSeconds: 10}
          volumeMounts: [{name: data, mountPath: /data, subPath: db}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
