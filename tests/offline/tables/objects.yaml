# The manifests that rows start from. `Row` in mod.rs describes a row.
claim:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: orders, namespace: shop}
  spec: {accessModes: [ReadWriteOnce], storageClassName: slow, resources: {requests: {storage: 1Gi}}}
rigid-class:
  {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: slow}, provisioner: shop.test/disk}
elastic-class:
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: slow}
  provisioner: shop.test/disk
  allowVolumeExpansion: true
deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: main, image: "shop:1"}]}
stateful-set:
  apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    serviceName: db
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec: {containers: [{name: main, image: "db:1"}]}
job:
  apiVersion: batch/v1
  kind: Job
  metadata: {name: migrate, namespace: shop}
  spec:
    template:
      spec: {restartPolicy: Never, containers: [{name: main, image: "shop:1"}]}
service:
  {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 80}]}}
settings:
  {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, immutable: true, data: {mode: old}}
binding:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: clerks, namespace: shop}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
store:
  {apiVersion: shop.test/v1, kind: Store, metadata: {name: first, namespace: shop}, spec: {region: north, size: 1}}
store-definition:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: stores.shop.test}
  spec:
    group: shop.test
    scope: Namespaced
    names: {kind: Store, plural: stores}
    versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  size: {type: integer}
                  region: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
                  tier: {type: string, default: basic, x-kubernetes-validations: [{rule: self == oldSelf}]}
