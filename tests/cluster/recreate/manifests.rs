//! Small manifests, each with the one value that a test changes. They can be joined.

const POD: &str = "containers: [{name: main, image: example/app:1}]";

pub(super) fn workload(kind: &str, app: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: {kind}
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{app: {app}}}}}
  template:
    metadata: {{labels: {{app: {app}}}}}
    spec:
      {POD}
"
    )
}

pub(super) fn deployment(app: &str) -> String {
    workload("Deployment", app)
}

/// A Deployment that mounts the claim `data`.
pub(super) fn mounting(app: &str) -> String {
    deployment(app) + "      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n"
}

pub(super) fn job(tag: u32) -> String {
    format!(
        "---
apiVersion: batch/v1
kind: Job
metadata: {{name: migrate}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: main, image: example/migrate:{tag}, envFrom: [{{configMapRef: {{name: settings}}}}]}}]
"
    )
}

pub(super) fn settings(value: &str, immutable: bool) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\nimmutable: {immutable}\ndata: {{mode: {value}}}\n"
    )
}

pub(super) fn secret(value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: keys}}\nimmutable: true\nstringData:\n  token: {value}\n"
    )
}

pub(super) fn service(spec: &str) -> String {
    format!("---\napiVersion: v1\nkind: Service\nmetadata: {{name: front}}\nspec: {{selector: {{app: a}}, {spec}}}\n")
}

/// A Service whose immutable class changes, and which leaves its address and ports to the server.
pub(super) fn balancer(class: &str) -> String {
    let ports = "ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]";
    service(&format!(
        "type: LoadBalancer, loadBalancerClass: example.com/{class}, externalTrafficPolicy: Local, {ports}"
    ))
}

/// Two replicas whose claims are deleted with the set.
pub(super) fn stateful_set(app: &str, size: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: db}}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete, whenScaled: Delete}}
  selector: {{matchLabels: {{app: {app}}}}}
  template:
    metadata: {{labels: {{app: {app}}}}}
    spec:
      {POD}
  volumeClaimTemplates:
  - metadata: {{name: disk}}
    spec: {{accessModes: [ReadWriteOnce], storageClassName: NS-disks, resources: {{requests: {{storage: {size}}}}}}}
"
    )
}

pub(super) fn class(name: &str, expands: bool) -> String {
    format!(
        "---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {{name: NS-{name}}}
provisioner: disk.example.com
allowVolumeExpansion: {expands}
"
    )
}

/// A volume that is deleted with its claim.
pub(super) fn volume(name: &str, class: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: PersistentVolume
metadata: {{name: NS-{name}}}
spec:
  capacity: {{storage: 1Gi}}
  accessModes: [ReadWriteOnce]
  storageClassName: NS-{class}
  persistentVolumeReclaimPolicy: Delete
  csi: {{driver: disk.example.com, volumeHandle: {name}}}
"
    )
}

/// The class and the volumes for [`stateful_set`].
pub(super) fn disks(expand: bool) -> String {
    class("disks", expand) + &volume("disk-a", "disks") + &volume("disk-b", "disks")
}

/// The classes `old` and `new`, with a volume of that name each.
pub(super) fn storage() -> String {
    class("old", false) + &class("new", false) + &volume("old", "old") + &volume("new", "new")
}

pub(super) fn claim(class: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: data}}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: NS-{class}
  resources: {{requests: {{storage: 1Gi}}}}
"
    )
}

/// A CRD whose `spec.engine` is immutable.
pub(super) fn definition(scope: &str) -> String {
    format!(
        "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: stores.NS.example.com}}
spec:
  group: NS.example.com
  scope: {scope}
  names: {{kind: Store, plural: stores}}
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
              engine: {{type: string, x-kubernetes-validations: [{{rule: self == oldSelf}}]}}
"
    )
}

pub(super) const STORE: &str = "stores.NS.example.com/main";

pub(super) fn store(engine: &str) -> String {
    format!("---\napiVersion: NS.example.com/v1\nkind: Store\nmetadata: {{name: main}}\nspec: {{engine: {engine}}}\n")
}

/// An admission policy that refuses, in the namespace, what the expression is false for.
pub(super) fn admission(namespace: &str, operation: &str, resource: &str, expression: &str) -> String {
    format!(
        "---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: NS-rule}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
    resourceRules: [{{apiGroups: ['*'], apiVersions: ['*'], operations: [{operation}], resources: [{resource}]}}]
  validations: [{{expression: {expression:?}, message: not here}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: NS-rule}}
spec: {{policyName: NS-rule, validationActions: [Deny]}}
"
    )
}
