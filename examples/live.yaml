# The chart in shop/, installed with storageClass=local.
# kubectl get pvc,pv,service,deployment -n shop -o yaml --show-managed-fields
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
    creationTimestamp: "2026-12-25T14:39:25Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/managed-by: Helm
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:meta.helm.sh/release-name: {}
            f:meta.helm.sh/release-namespace: {}
          f:labels:
            f:app.kubernetes.io/managed-by: {}
        f:spec:
          f:accessModes: {}
          f:resources:
            f:requests:
              f:storage: {}
          f:storageClassName: {}
      manager: helm
      operation: Apply
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:pv.kubernetes.io/bind-completed: {}
            f:pv.kubernetes.io/bound-by-controller: {}
        f:spec:
          f:volumeName: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:accessModes: {}
          f:capacity:
            .: {}
            f:storage: {}
          f:phase: {}
      manager: kube-controller-manager
      operation: Update
      subresource: status
      time: "2026-12-25T14:39:25Z"
    name: orders
    namespace: shop
    resourceVersion: "229"
    uid: 9d51cf61-ec74-4e58-8272-77303c6ab221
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
    creationTimestamp: "2026-12-25T14:39:25Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/managed-by: Helm
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:meta.helm.sh/release-name: {}
            f:meta.helm.sh/release-namespace: {}
          f:labels:
            f:app.kubernetes.io/managed-by: {}
        f:spec:
          f:accessModes: {}
          f:resources:
            f:requests:
              f:storage: {}
          f:storageClassName: {}
      manager: helm
      operation: Apply
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:pv.kubernetes.io/bind-completed: {}
            f:pv.kubernetes.io/bound-by-controller: {}
        f:spec:
          f:volumeName: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:accessModes: {}
          f:capacity:
            .: {}
            f:storage: {}
          f:phase: {}
      manager: kube-controller-manager
      operation: Update
      subresource: status
      time: "2026-12-25T14:39:25Z"
    name: uploads
    namespace: shop
    resourceVersion: "244"
    uid: 4796cadd-4d06-4289-a4db-4d40653b8e3b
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
    creationTimestamp: "2026-12-25T14:39:23Z"
    finalizers:
    - kubernetes.io/pv-protection
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          f:accessModes: {}
          f:capacity:
            .: {}
            f:storage: {}
          f:claimRef:
            .: {}
            f:name: {}
            f:namespace: {}
          f:hostPath:
            .: {}
            f:path: {}
            f:type: {}
          f:persistentVolumeReclaimPolicy: {}
          f:storageClassName: {}
          f:volumeMode: {}
      manager: kubectl-create
      operation: Update
      time: "2026-12-25T14:39:23Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          f:claimRef:
            f:apiVersion: {}
            f:kind: {}
            f:resourceVersion: {}
            f:uid: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:phase: {}
      manager: kube-controller-manager
      operation: Update
      subresource: status
      time: "2026-12-25T14:39:25Z"
    name: shop-orders
    resourceVersion: "225"
    uid: 36e3b2d6-7de7-421b-8898-a750a4559f38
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
      uid: 9d51cf61-ec74-4e58-8272-77303c6ab221
    hostPath:
      path: /srv/orders
      type: ""
    persistentVolumeReclaimPolicy: Delete
    storageClassName: local
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T14:39:25Z"
    phase: Bound
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    creationTimestamp: "2026-12-25T14:39:24Z"
    finalizers:
    - kubernetes.io/pv-protection
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          f:accessModes: {}
          f:capacity:
            .: {}
            f:storage: {}
          f:claimRef:
            .: {}
            f:name: {}
            f:namespace: {}
          f:hostPath:
            .: {}
            f:path: {}
            f:type: {}
          f:persistentVolumeReclaimPolicy: {}
          f:storageClassName: {}
          f:volumeMode: {}
      manager: kubectl-create
      operation: Update
      time: "2026-12-25T14:39:24Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          f:claimRef:
            f:apiVersion: {}
            f:kind: {}
            f:resourceVersion: {}
            f:uid: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T14:39:25Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:phase: {}
      manager: kube-controller-manager
      operation: Update
      subresource: status
      time: "2026-12-25T14:39:25Z"
    name: shop-uploads
    resourceVersion: "240"
    uid: 75329807-b470-4038-9121-5c7e66165ee9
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
      uid: 4796cadd-4d06-4289-a4db-4d40653b8e3b
    hostPath:
      path: /srv/uploads
      type: ""
    persistentVolumeReclaimPolicy: Delete
    storageClassName: local
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T14:39:25Z"
    phase: Bound
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      meta.helm.sh/release-name: app
      meta.helm.sh/release-namespace: shop
    creationTimestamp: "2026-12-25T14:39:25Z"
    labels:
      app.kubernetes.io/managed-by: Helm
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:meta.helm.sh/release-name: {}
            f:meta.helm.sh/release-namespace: {}
          f:labels:
            f:app.kubernetes.io/managed-by: {}
        f:spec:
          f:ports:
            k:{"port":80,"protocol":"TCP"}:
              .: {}
              f:port: {}
          f:selector: {}
      manager: helm
      operation: Apply
      time: "2026-12-25T14:39:25Z"
    name: shop
    namespace: shop
    resourceVersion: "228"
    uid: 83947206-ec13-4183-858f-2c5ec46366e2
  spec:
    clusterIP: 10.96.110.29
    clusterIPs:
    - 10.96.110.29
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
    creationTimestamp: "2026-12-25T14:39:25Z"
    generation: 1
    labels:
      app.kubernetes.io/managed-by: Helm
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:meta.helm.sh/release-name: {}
            f:meta.helm.sh/release-namespace: {}
          f:labels:
            f:app.kubernetes.io/managed-by: {}
        f:spec:
          f:selector: {}
          f:template:
            f:metadata:
              f:labels:
                f:app: {}
            f:spec:
              f:containers:
                k:{"name":"shop"}:
                  .: {}
                  f:image: {}
                  f:name: {}
                  f:volumeMounts:
                    k:{"mountPath":"/var/lib/orders"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
                    k:{"mountPath":"/var/lib/uploads"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
              f:volumes:
                k:{"name":"orders"}:
                  .: {}
                  f:name: {}
                  f:persistentVolumeClaim:
                    f:claimName: {}
                k:{"name":"uploads"}:
                  .: {}
                  f:name: {}
                  f:persistentVolumeClaim:
                    f:claimName: {}
      manager: helm
      operation: Apply
      time: "2026-12-25T14:39:25Z"
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:deployment.kubernetes.io/revision: {}
        f:status:
          f:conditions:
            .: {}
            k:{"type":"Available"}:
              .: {}
              f:lastTransitionTime: {}
              f:lastUpdateTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"Progressing"}:
              .: {}
              f:lastTransitionTime: {}
              f:lastUpdateTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
          f:observedGeneration: {}
          f:replicas: {}
          f:unavailableReplicas: {}
          f:updatedReplicas: {}
      manager: kube-controller-manager
      operation: Update
      subresource: status
      time: "2026-12-25T14:39:25Z"
    name: shop
    namespace: shop
    resourceVersion: "245"
    uid: b719c10a-e51c-4f57-8de1-d54cbf8be4ac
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
    - lastTransitionTime: "2026-12-25T14:39:25Z"
      lastUpdateTime: "2026-12-25T14:39:25Z"
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-25T14:39:25Z"
      lastUpdateTime: "2026-12-25T14:39:25Z"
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
