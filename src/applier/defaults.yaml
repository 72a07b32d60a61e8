# What the server fills in, by the struct names of ../schema/builtin.txt. Only structs that a rule can see are here.
# Defaults that depend on other fields are in defaults.rs.
defaults:
  apps.DaemonSetUpdateStrategy: {type: RollingUpdate}
  apps.DeploymentStrategy: {type: RollingUpdate}
  apps.StatefulSetSpec: {podManagementPolicy: OrderedReady, revisionHistoryLimit: 10}
  batch.JobSpec: {completionMode: NonIndexed, suspend: false, manualSelector: false}
  batch.PodFailurePolicyOnPodConditionsPattern: {status: "True"}
  core.AzureDiskVolumeSource: {cachingMode: ReadWrite, kind: Shared, fsType: ext4, readOnly: false}
  core.ConfigMapVolumeSource: {defaultMode: 420}
  core.Container: &container {terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
  core.ContainerPort: {protocol: TCP}
  core.DownwardAPIVolumeSource: {defaultMode: 420}
  core.EphemeralContainer: *container
  core.FileKeySelector: {optional: false}
  core.GRPCAction: {service: ""}
  core.HTTPGetAction: {path: /, scheme: HTTP}
  core.HostPathVolumeSource: {type: ""}
  core.ISCSIPersistentVolumeSource: &iscsi {iscsiInterface: default}
  core.ISCSIVolumeSource: *iscsi
  core.ObjectFieldSelector: {apiVersion: v1}
  core.PersistentVolumeClaimSpec: {volumeMode: Filesystem}
  core.PersistentVolumeSpec: {volumeMode: Filesystem, persistentVolumeReclaimPolicy: Retain}
  core.PodSpec:
    dnsPolicy: ClusterFirst
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
  core.Probe: {timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
  core.ProjectedVolumeSource: {defaultMode: 420}
  core.RBDPersistentVolumeSource: &rbd {pool: rbd, user: admin, keyring: /etc/ceph/keyring}
  core.RBDVolumeSource: *rbd
  core.ScaleIOPersistentVolumeSource: &scale-io {storageMode: ThinProvisioned, fsType: xfs}
  core.ScaleIOVolumeSource: *scale-io
  core.Secret: {type: Opaque}
  core.SecretVolumeSource: {defaultMode: 420}
  core.ServiceAccountTokenProjection: {expirationSeconds: 3600}
  core.ServicePort: {protocol: TCP}
  core.ServiceSpec: {type: ClusterIP}
  rbac.RoleRef: {apiGroup: rbac.authorization.k8s.io}
  resource.DeviceSubRequest: {allocationMode: ExactCount}
  resource.DeviceToleration: {operator: Equal}
  resource.ExactDeviceRequest: {allocationMode: ExactCount}
  scheduling.PriorityClass: {preemptionPolicy: PreemptLowerPriority}
  storage.CSIDriverSpec:
    attachRequired: true
    podInfoOnMount: false
    fsGroupPolicy: ReadWriteOnceWithFSType
    volumeLifecycleModes: [Persistent]
  storage.StorageClass: {reclaimPolicy: Delete, volumeBindingMode: Immediate}

# Maps that the server compares with reflect.DeepEqual, to which an empty map differs from none, with the first
# release that no longer does. 1.99 stands for none yet.
kept-empty:
  core.ConfigMap: {binaryData: "1.99"}
  core.Secret: {data: "1.99"}
  storage.StorageClass: {parameters: "1.36"}
  storage.VolumeAttributesClass: {parameters: "1.99"}

# Fields behind a feature gate, with the first release that turns it on. An older server drops such a field unless
# the live object has it already. A field that is not here counts as stored, which errs towards a conflict.
enabled-since:
  batch.JobSpec: {successPolicy: "1.31"}
  core.Container: {resizePolicy: "1.33", restartPolicyRules: "1.35"}
  core.EnvVarSource: {fileKeyRef: "1.35"}
  core.Lifecycle: {stopSignal: "1.99"}
  core.PersistentVolumeClaimSpec: {volumeAttributesClassName: "1.34"}
  core.PodAffinityTerm: {matchLabelKeys: "1.31", mismatchLabelKeys: "1.31"}
  core.PodSecurityContext: {supplementalGroupsPolicy: "1.33", seLinuxChangePolicy: "1.33"}
  core.PodSpec: {hostUsers: "1.33", resources: "1.34", resourceClaims: "1.34", hostnameOverride: "1.35"}
  core.ResourceRequirements: {claims: "1.34"}
  core.SecurityContext: {procMount: "1.33"}
  core.VolumeMount: {recursiveReadOnly: "1.31"}
  resource.DeviceConstraint: {distinctAttribute: "1.36"}
  resource.DeviceSubRequest: &device-request {capacity: "1.36", tolerations: "1.36"}
  resource.ExactDeviceRequest: *device-request
