{{- /* Three members of etcd behind a budget. There is no DNS, so each has a Service whose address its peers are told. */}}
{{- range until 3 }}
apiVersion: v1
kind: Service
metadata: {name: member{{ . }}}
spec:
  selector: {statefulset.kubernetes.io/pod-name: store-{{ . }}}
  publishNotReadyAddresses: true
  ports: [{port: 2380}]
---
{{- end }}
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {selector: {app: store}, ports: [{port: 80, targetPort: 2379}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: store}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: store}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 3
  serviceName: store
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: store}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ .Values.class | default "slow" }}
        resources: {requests: {storage: 2Gi}}
  template:
    metadata: {labels: {app: store}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: etcd
          image: local.test/etcd:1
          command:
            - sh
            - -c
            - |-
              peer() { eval echo "http://\$MEMBER$1_SERVICE_HOST:2380"; }
              exec etcd --name $HOSTNAME --data-dir /data/etcd --logger zap --log-level warn \
                --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://127.0.0.1:2379 \
                --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls `peer ${HOSTNAME##*-}` \
                --initial-cluster store-0=`peer 0`,store-1=`peer 1`,store-2=`peer 2`
          readinessProbe: {httpGet: {path: /health, port: 2379}, periodSeconds: 1, timeoutSeconds: 10}
          volumeMounts: [{name: data, mountPath: /data}]
