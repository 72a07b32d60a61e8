# The chart in shop/, installed with storageClass=local: kubectl get pvc,pv,service,deployment -n shop -o yaml
apiVersion: v1
items:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      meta.helm.sh/release-name: app
      meta.helm.sh/release-namespace: shop
      pv.kubernetes.io/bind-completed: "yes"
      pv.kubernetes.io/bound-by-controller: "yes"
    creationTimestamp: "2026-12-25T14:22:38Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/managed-by: Helm
    name: orders
    namespace: shop
    resourceVersion: "234"
    uid: 1d972b9e-6d53-4522-84fb-33dc4081a667
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: local
    volumeMode: Filesystem
    volumeName: shop-orders
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    phase: Bound
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      meta.helm.sh/release-name: app
      meta.helm.sh/release-namespace: shop
      pv.kubernetes.io/bind-completed: "yes"
      pv.kubernetes.io/bound-by-controller: "yes"
    creationTimestamp: "2026-12-25T14:22:38Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/managed-by: Helm
    name: uploads
    namespace: shop
    resourceVersion: "244"
    uid: 21d7dcdc-daab-40d0-a2ac-2f7d3ddb1099
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 10Gi
    storageClassName: local
    volumeMode: Filesystem
    volumeName: shop-uploads
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 10Gi
    phase: Bound
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    creationTimestamp: "2026-12-25T14:22:38Z"
    finalizers:
    - kubernetes.io/pv-protection
    name: shop-orders
    resourceVersion: "227"
    uid: 92afceb2-44ab-4a32-98e3-c4c6d55407cc
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: orders
      namespace: shop
      resourceVersion: "222"
      uid: 1d972b9e-6d53-4522-84fb-33dc4081a667
    hostPath:
      path: /srv/orders
      type: ""
    persistentVolumeReclaimPolicy: Delete
    storageClassName: local
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T14:22:38Z"
    phase: Bound
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    creationTimestamp: "2026-12-25T14:22:38Z"
    finalizers:
    - kubernetes.io/pv-protection
    name: shop-uploads
    resourceVersion: "242"
    uid: e374485f-2856-4bba-af30-f0b5c6765a19
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 10Gi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: uploads
      namespace: shop
      resourceVersion: "223"
      uid: 21d7dcdc-daab-40d0-a2ac-2f7d3ddb1099
    hostPath:
      path: /srv/uploads
      type: ""
    persistentVolumeReclaimPolicy: Delete
    storageClassName: local
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T14:22:38Z"
    phase: Bound
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      meta.helm.sh/release-name: app
      meta.helm.sh/release-namespace: shop
    creationTimestamp: "2026-12-25T14:22:38Z"
    labels:
      app.kubernetes.io/managed-by: Helm
    name: shop
    namespace: shop
    resourceVersion: "226"
    uid: 84a9bb0f-e794-4e20-bebe-4e7d9c9fe9e2
  spec:
    clusterIP: 10.96.148.234
    clusterIPs:
    - 10.96.148.234
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - port: 80
      protocol: TCP
      targetPort: 80
    selector:
      app: shop
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      meta.helm.sh/release-name: app
      meta.helm.sh/release-namespace: shop
    creationTimestamp: "2026-12-25T14:22:38Z"
    generation: 1
    labels:
      app.kubernetes.io/managed-by: Helm
    name: shop
    namespace: shop
    resourceVersion: "245"
    uid: a3ee38a5-660b-4996-8ddd-29197c080a13
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: shop
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: shop
      spec:
        containers:
        - image: example.com/shop:1.0
          imagePullPolicy: IfNotPresent
          name: shop
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /var/lib/orders
            name: orders
          - mountPath: /var/lib/uploads
            name: uploads
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        volumes:
        - name: orders
          persistentVolumeClaim:
            claimName: orders
        - name: uploads
          persistentVolumeClaim:
            claimName: uploads
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T14:22:38Z"
      lastUpdateTime: "2026-12-25T14:22:38Z"
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-25T14:22:38Z"
      lastUpdateTime: "2026-12-25T14:22:38Z"
      message: ReplicaSet "shop-58d895dd4c" is progressing.
      reason: ReplicaSetUpdated
      status: "True"
      type: Progressing
    observedGeneration: 1
    replicas: 1
    unavailableReplicas: 1
    updatedReplicas: 1
kind: List
metadata:
  resourceVersion: ""
