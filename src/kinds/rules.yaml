# What the API server refuses to change in built-in kinds. CONTRIBUTING.md tells how to add a row.
#
#   id         the stable name that reports carry; rows for different releases share one
#   kinds      Kind, or Kind.group; "*" is every kind
#   paths      what may not change; [*] is every item
#   except     what may change inside those paths
#   change     never (the default); set-once: an unset field may be set; reorder: only the order may change
#   when       a CEL condition under which the row holds;  unless: one that excuses the change
#              self and oldSelf are the objects with their defaults and without zero values, value and oldValue
#              are what the path holds (null if unset), key is its last key, and class is a claim's StorageClass
#              (null if there is none)
#   condition  the same in words, for the table
#   since      the first release that the row holds for;  until: the last
#   report     path: name the path itself, not each difference inside it;  keys: the same, showing changed keys only
#   also       what a pin keeps along with the path
#   selects-template  true if a pin must give the pod template the labels that the path selects
#   needs      what is not known when a condition has no answer
#   effect     refused (the default); stale: refused, but no reason to recreate; ignored: accepted and not stored
#   cost       what a pin gives up

- id: workload-selector
  kinds: [Deployment.apps, DaemonSet.apps, ReplicaSet.apps, StatefulSet.apps, Job.batch]
  paths: [spec.selector]
  report: path
  selects-template: true
  reason: A workload's selector is fixed at creation.
  cost: Its pods keep the labels that the live selector asks for.

- id: statefulset-identity
  kinds: [StatefulSet.apps]
  paths: [spec.serviceName, spec.podManagementPolicy]
  reason: A StatefulSet's service name and pod management policy are fixed at creation.

- id: statefulset-claim-templates
  kinds: [StatefulSet.apps]
  paths: [spec.volumeClaimTemplates]
  reason: A StatefulSet's claim templates are fixed at creation.

- id: statefulset-history-limit
  kinds: [StatefulSet.apps]
  paths: [spec.revisionHistoryLimit]
  until: "1.32"
  reason: This Kubernetes version fixes a StatefulSet's history limit at creation.

- id: revision-data
  kinds: [ControllerRevision.apps]
  paths: [data]
  reason: A ControllerRevision's data is fixed at creation.

- id: job-template
  kinds: [Job.batch]
  paths: [spec.template]
  except: &scheduling
    - spec.template.metadata.labels
    - spec.template.metadata.annotations
    - spec.template.spec.nodeSelector
    - spec.template.spec.tolerations
    - spec.template.spec.schedulingGates
    - spec.template.spec.affinity
  until: "1.35"
  reason: &job-template A Job's pod template is fixed at creation.
  cost: &no-rerun The Job will not run again, so what the new template does stays undone.

- id: job-template
  kinds: [Job.batch]
  paths: [spec.template]
  except:
    - spec.template.metadata.labels
    - spec.template.metadata.annotations
    - spec.template.spec.nodeSelector
    - spec.template.spec.tolerations
    - spec.template.spec.schedulingGates
    - spec.template.spec.affinity
    - spec.template.spec.containers[*].resources
    - spec.template.spec.initContainers[*].resources
  since: "1.36"
  reason: *job-template
  cost: *no-rerun

- id: job-template
  kinds: [Job.batch]
  paths: ["spec.template.spec.containers[*].resources", "spec.template.spec.initContainers[*].resources"]
  unless: &at-rest >-
    oldSelf.spec.suspend && oldSelf.?status.?active.orValue(0) == 0 && (!oldSelf.?status.?startTime.hasValue() ||
      oldSelf.status.?conditions.orValue([]).exists(state, state.type == 'Suspended' && state.status == 'True'))
  since: "1.36"
  condition: &suspended unless the Job is suspended and has no active pod
  reason: A Job's resources change only while it is suspended and has no active pod.
  cost: *no-rerun

- id: job-scheduling
  kinds: [Job.batch]
  paths: *scheduling
  unless: oldSelf.spec.suspend && !oldSelf.?status.?startTime.hasValue()
  until: "1.35"
  condition: unless the Job is suspended and has never started
  reason: A Job's pod labels, annotations and scheduling change only while it is suspended and has never started.
  cost: *no-rerun

- id: job-scheduling
  kinds: [Job.batch]
  paths: *scheduling
  unless: *at-rest
  since: "1.36"
  condition: *suspended
  reason: A Job's pod labels, annotations and scheduling change only while it is suspended and has no active pod.
  cost: *no-rerun

- id: job-pod-affinity
  kinds: [Job.batch]
  paths: [spec.template.spec.affinity.podAffinity, spec.template.spec.affinity.podAntiAffinity]
  reason: *job-template
  cost: *no-rerun

- id: job-completions
  kinds: [Job.batch]
  paths: [spec.completions]
  unless: self.spec.completionMode == 'Indexed' && oldSelf.spec.completionMode == 'Indexed' && value == self.spec.parallelism
  condition: unless the Job is indexed and parallelism equals the new value
  reason: A Job's completions change only if it is indexed, and only together with its parallelism.
  cost: *no-rerun

- id: job-indexing
  kinds: [Job.batch]
  paths: [spec.completionMode, spec.backoffLimitPerIndex]
  also: [spec.maxFailedIndexes]
  reason: How a Job counts completions and failures is fixed at creation.
  cost: *no-rerun

- id: job-policies
  kinds: [Job.batch]
  paths: [spec.podFailurePolicy, spec.successPolicy, spec.managedBy, spec.scheduling]
  except: [spec.scheduling.schedulingPolicy.gang.minCount]
  also: [spec.podReplacementPolicy]
  reason: A Job's policies and its controller are fixed at creation.
  cost: *no-rerun

- id: pod-spec
  kinds: [Pod]
  paths: [spec]
  except:
    - spec.containers[*].image
    - spec.initContainers[*].image
    - spec.activeDeadlineSeconds
    - spec.tolerations
    - spec.schedulingGates
    - spec.nodeSelector
    - spec.affinity
  reason: &pod-spec Of a Pod's spec only images, deadline, tolerations and scheduling gates can change.

- id: pod-deadline
  kinds: [Pod]
  paths: [spec.activeDeadlineSeconds]
  change: set-once
  unless: value != null && value < oldValue
  condition: unless it is lowered
  reason: A Pod's deadline can be set or lowered, but not raised or removed.

- id: pod-tolerations
  kinds: [Pod]
  paths: [spec.tolerations]
  change: set-once
  unless: >-
    value != null && oldValue.all(was, value.exists(now,
      ['key', 'operator', 'value', 'effect'].all(field, was[?field] == now[?field])))
  condition: unless tolerations are only added, or only their seconds change
  report: path
  reason: A Pod can gain tolerations, but not lose or change them.

- id: pod-scheduling-gates
  kinds: [Pod]
  paths: [spec.schedulingGates]
  unless: value == null || (oldValue != null && value.all(gate, gate in oldValue))
  condition: unless gates are only removed
  report: path
  reason: A Pod can lose scheduling gates, but not gain them.

- id: pod-node-selector
  kinds: [Pod]
  paths: [spec.nodeSelector]
  unless: >-
    has(oldSelf.spec.schedulingGates) && (oldValue == null ||
      (value != null && oldValue.all(key, key in value && value[key] == oldValue[key])))
  condition: unless the Pod is gated and entries are only added
  reason: A Pod's node selector can only gain entries, and only while the Pod has scheduling gates.

- id: pod-affinity
  kinds: [Pod]
  paths: [spec.affinity]
  unless: >-
    has(oldSelf.spec.schedulingGates) &&
    cel.bind(was, oldSelf.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]),
    cel.bind(now, self.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]),
      size(was) == 0 || (size(was) == size(now) && was.all(at, term, ['matchExpressions', 'matchFields'].all(list,
        term[?list].orValue([]).all(index, entry, now[at][?list][?index] == optional.of(entry)))))))
  condition: unless the Pod is gated and its required node affinity only narrows
  reason: A Pod's node affinity can only narrow, and only while the Pod has scheduling gates.

- id: pod-pod-affinity
  kinds: [Pod]
  paths: [spec.affinity.podAffinity, spec.affinity.podAntiAffinity]
  reason: *pod-spec

- id: pod-mirror
  kinds: [Pod]
  paths: ['metadata.annotations["kubernetes.io/config.mirror"]']
  reason: Whether a Pod mirrors a static pod is fixed at creation.

- id: pod-apparmor
  kinds: [Pod]
  paths: ["metadata.annotations[*]"]
  when: key.startsWith('container.apparmor.security.beta.kubernetes.io/')
  condition: only AppArmor annotations
  reason: A Pod's AppArmor annotations are fixed at creation.

- id: service-address
  kinds: [Service]
  paths: [spec.clusterIP]
  change: set-once
  when: &has-address self.spec.type != 'ExternalName' && oldSelf.spec.type != 'ExternalName'
  condition: &not-external unless the type is or was ExternalName
  also: [spec.clusterIPs]
  reason: A Service's address, and whether it is headless, is fixed once set.

- id: service-addresses
  kinds: [Service]
  paths: [spec.clusterIPs]
  change: set-once
  when: *has-address
  unless: &restacked >-
    size(value) != size(oldValue) &&
    (self.spec.?ipFamilyPolicy.orValue('SingleStack') == 'SingleStack'
      ? size(value) == 1 && value[0] == oldValue[0]
      : size(value) == 1 || value[0] == oldValue[0])
  condition: unless a second one comes or goes with ipFamilyPolicy
  also: [spec.clusterIP, spec.ipFamilies, spec.ipFamilyPolicy]
  report: path
  reason: A Service's addresses are fixed once set; a second one comes or goes with ipFamilyPolicy.

- id: service-families
  kinds: [Service]
  paths: [spec.ipFamilies]
  change: set-once
  when: &has-families >-
    self.spec.type != 'ExternalName' && oldSelf.spec.type != 'ExternalName' && self.spec.?clusterIP.orValue('') != 'None'
  unless: *restacked
  condition: unless the Service is headless, or a second one comes or goes with ipFamilyPolicy
  also: [spec.clusterIPs, spec.ipFamilyPolicy]
  report: path
  reason: A Service's IP families are fixed once set; a second one comes or goes with ipFamilyPolicy.

# A replacement would get two families as well, and the same manifest would then be refused again.
- id: service-second-family
  kinds: [Service]
  paths: [spec.ipFamilies, spec.clusterIPs]
  change: set-once
  when: *has-families
  unless: size(value) != 1 || size(oldValue) != 2 || self.spec.?ipFamilyPolicy.orValue('SingleStack') == 'SingleStack'
  condition: only from two to one under a dual-stack policy
  also: [spec.clusterIP, spec.clusterIPs, spec.ipFamilies, spec.ipFamilyPolicy]
  report: path
  effect: stale
  reason: A dual-stack Service keeps both families; list both, leave the list out, or set ipFamilyPolicy to SingleStack.

- id: service-headless-type
  kinds: [Service]
  paths: [spec.type]
  when: value in ['NodePort', 'LoadBalancer'] && self.spec.?clusterIP.orValue('') == 'None'
  condition: only from headless to NodePort or LoadBalancer
  also:
    - spec.clusterIP
    - spec.ports[*].nodePort
    - spec.externalTrafficPolicy
    - spec.healthCheckNodePort
    - spec.loadBalancerClass
    - spec.loadBalancerSourceRanges
    - spec.allocateLoadBalancerNodePorts
  reason: The live Service is headless (clusterIP None) and stays so, which NodePort and LoadBalancer do not allow.
  cost: The Service is not exposed outside the cluster.

- id: service-balancer-class
  kinds: [Service]
  paths: [spec.loadBalancerClass]
  when: self.spec.type == 'LoadBalancer' && oldSelf.spec.type == 'LoadBalancer'
  condition: while the type stays LoadBalancer
  reason: A load balancer's class is fixed for as long as the Service is a LoadBalancer.

- id: service-health-port
  kinds: [Service]
  paths: [spec.healthCheckNodePort]
  change: set-once
  when: self.spec.type == 'LoadBalancer' && self.spec.?externalTrafficPolicy.orValue('') == 'Local'
  condition: while it is a LoadBalancer with local traffic
  reason: A load balancer's health check port is fixed once set.

- id: claim-spec
  kinds: [PersistentVolumeClaim]
  paths: [spec]
  except:
    - spec.storageClassName
    - spec.volumeName
    - spec.resources.requests.storage
    - spec.volumeAttributesClassName
    - spec.dataSource
    - spec.dataSourceRef
  reason: A claim's access modes, volume mode, selector and limits are fixed at creation.

- id: claim-source
  kinds: [PersistentVolumeClaim]
  paths: [spec.dataSource, spec.dataSourceRef]
  reason: What a claim is filled from is fixed at creation.

- id: claim-storage-class
  kinds: [PersistentVolumeClaim]
  paths: [spec.storageClassName]
  unless: oldValue == null && oldSelf.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].orValue(value) == value
  condition: once set, here or in the beta annotation
  reason: &claim-class A claim's storage class is fixed once set.

- id: claim-class-annotation
  kinds: [PersistentVolumeClaim]
  paths: ['metadata.annotations["volume.beta.kubernetes.io/storage-class"]']
  unless: >-
    (value == null ? '' : value) == (oldValue == null ? '' : oldValue) ||
    (value == null && !has(oldSelf.spec.storageClassName) && self.spec.?storageClassName.orValue('') == oldValue)
  condition: unless its value moves to spec.storageClassName
  reason: *claim-class

- id: claim-volume
  kinds: [PersistentVolumeClaim]
  paths: [spec.volumeName]
  change: set-once
  reason: A claim stays with the volume that it is bound to.

- id: claim-unbound
  kinds: [PersistentVolumeClaim]
  paths: [spec.resources.requests.storage, spec.volumeAttributesClassName]
  when: oldSelf.?status.?phase.orValue('') != 'Bound'
  condition: while the claim is not Bound
  reason: A claim's size and attributes class change only while it is bound.

- id: claim-growth
  kinds: [PersistentVolumeClaim]
  paths: [spec.resources.requests.storage]
  when: oldSelf.?status.?phase.orValue('') == 'Bound' && quantity(value).isGreaterThan(quantity(oldValue))
  unless: class != null && class.?allowVolumeExpansion.orValue(false)
  condition: growing, unless its StorageClass allows expansion
  needs: its StorageClass
  reason: A claim grows only if its StorageClass exists and has allowVolumeExpansion.
  cost: The claim keeps its size.

- id: claim-shrink
  kinds: [PersistentVolumeClaim]
  paths: [spec.resources.requests.storage]
  when: quantity(value).isLessThan(quantity(oldValue))
  until: "1.31"
  condition: shrinking
  reason: A claim cannot shrink.

- id: claim-shrink-to-capacity
  kinds: [PersistentVolumeClaim]
  paths: [spec.resources.requests.storage]
  when: quantity(value).isLessThan(quantity(oldValue))
  unless: quantity(value).isGreaterThan(quantity(oldSelf.?status.?capacity.?storage.orValue('0')))
  since: "1.32"
  condition: shrinking, unless it stays above the volume's capacity
  reason: A claim cannot shrink, except to back out of a failed expansion.

- id: claim-attributes-class
  kinds: [PersistentVolumeClaim]
  paths: [spec.volumeAttributesClassName]
  when: (value == null || value == '') && oldSelf.?status.?currentVolumeAttributesClassName.hasValue()
  condition: removing one that is in effect
  reason: A claim's attributes class cannot be removed once it is in effect.

- id: volume-source
  kinds: [PersistentVolume]
  paths: [spec]
  except:
    - spec.capacity
    - spec.accessModes
    - spec.claimRef
    - spec.persistentVolumeReclaimPolicy
    - spec.storageClassName
    - spec.mountOptions
    - spec.nodeAffinity
    - spec.volumeAttributesClassName
    - spec.csi.controllerExpandSecretRef
  reason: A volume's source and mode are fixed at creation.

- id: volume-set-once
  kinds: [PersistentVolume]
  paths: [spec.nodeAffinity, spec.csi.controllerExpandSecretRef]
  change: set-once
  reason: A volume's node affinity and expansion secret are fixed once set.

- id: volume-attributes-class
  kinds: [PersistentVolume]
  paths: [spec.volumeAttributesClassName]
  when: value == null
  since: "1.31"
  condition: removing it
  reason: A volume's attributes class cannot be removed.

- id: volume-attributes-gate
  kinds: [PersistentVolume]
  paths: [spec.volumeAttributesClassName]
  until: "1.30"
  reason: A volume's attributes class changes only with the VolumeAttributesClass feature, which is off by default.

- id: secret-type
  kinds: [Secret]
  paths: [type]
  reason: A Secret's type is fixed at creation.

- id: frozen-data
  kinds: [Secret, ConfigMap]
  paths: [data, binaryData]
  when: &frozen oldSelf.?immutable.orValue(false)
  condition: &while-frozen while the live object has `immutable` set
  report: keys
  also: [data, binaryData, stringData]
  reason: The live object is marked immutable, so its data is fixed.
  cost: Workloads keep reading the old data.

- id: frozen-flag
  kinds: [Secret, ConfigMap]
  paths: [immutable]
  when: *frozen
  condition: *while-frozen
  reason: An object that is marked immutable stays so.

- id: binding-role
  kinds: [RoleBinding.rbac.authorization.k8s.io, ClusterRoleBinding.rbac.authorization.k8s.io]
  paths: [roleRef]
  report: path
  reason: A binding's role is fixed at creation.
  cost: The subjects keep the old role's rights, and do not get the new role's.

- id: storage-class
  kinds: [StorageClass.storage.k8s.io]
  paths: [provisioner, parameters, reclaimPolicy, volumeBindingMode]
  reason: A StorageClass's provisioner, parameters, reclaim policy and binding mode are fixed at creation.
  cost: New volumes are provisioned as before.

- id: driver-spec
  kinds: [CSIDriver.storage.k8s.io]
  paths: [spec.attachRequired, spec.volumeLifecycleModes]
  reason: Whether a CSI driver attaches, and its lifecycle modes, are fixed at creation.

- id: driver-mount-options
  kinds: [CSIDriver.storage.k8s.io]
  paths: [spec.podInfoOnMount, spec.fsGroupPolicy]
  until: "1.29"
  reason: This Kubernetes version fixes a CSI driver's mount options at creation.

- id: attributes-class
  kinds: [VolumeAttributesClass.storage.k8s.io]
  paths: [driverName, parameters]
  reason: A VolumeAttributesClass is fixed at creation.

- id: attachment-spec
  kinds: [VolumeAttachment.storage.k8s.io]
  paths: [spec]
  reason: A VolumeAttachment's spec is fixed at creation.

- id: csi-node-drivers
  kinds: [CSINode.storage.k8s.io]
  paths: [spec.drivers]
  change: set-once
  unless: >-
    value == null || value.all(now, oldValue.all(was,
      was.name != now.name || (was.nodeID == now.nodeID && was.?topologyKeys == now.?topologyKeys)))
  condition: unless drivers only come or go
  reason: A driver's entry on a CSINode is fixed; it can only be removed and added again.

- id: csi-node-allocatable
  kinds: [CSINode.storage.k8s.io]
  paths: [spec.drivers]
  change: set-once
  unless: value == null || value.all(now, oldValue.all(was, was.name != now.name || was.?allocatable == now.?allocatable))
  until: "1.34"
  condition: a driver's allocatable count
  reason: A driver's volume limit on a CSINode is fixed, unless the MutableCSINodeAllocatableCount feature is on.

- id: capacity-segment
  kinds: [CSIStorageCapacity.storage.k8s.io]
  paths: [nodeTopology, storageClassName]
  reason: The topology and class that a capacity describes are fixed at creation.

- id: priority-class
  kinds: [PriorityClass.scheduling.k8s.io]
  paths: [value, preemptionPolicy]
  reason: A PriorityClass's value and preemption policy are fixed at creation.

- id: runtime-handler
  kinds: [RuntimeClass.node.k8s.io]
  paths: [handler]
  reason: A RuntimeClass's handler is fixed at creation.

- id: quota-scopes
  kinds: [ResourceQuota]
  paths: [spec.scopes]
  change: reorder
  reason: A quota's scopes are fixed at creation.

- id: node-identity
  kinds: [Node]
  paths: [spec.podCIDRs, spec.providerID]
  change: set-once
  also: [spec.podCIDR]
  reason: A node's pod ranges and provider id are fixed once set.

- id: node-external-id
  kinds: [Node]
  paths: [spec.externalID]
  reason: A node's external id is fixed at creation.

- id: event-content
  kinds: [Event.events.k8s.io]
  paths: [regarding, related, action, reason, note, type, eventTime, reportingController, reportingInstance,
    deprecatedSource, deprecatedCount, deprecatedFirstTimestamp, deprecatedLastTimestamp]
  reason: Of an Event only the series can change.

- id: ingress-controller
  kinds: [IngressClass.networking.k8s.io]
  paths: [spec.controller]
  reason: An IngressClass's controller is fixed at creation.
  cost: A controller that answers to the new name will not serve this class.

- id: slice-address-type
  kinds: [EndpointSlice.discovery.k8s.io]
  paths: [addressType]
  also: [endpoints]
  reason: An EndpointSlice's address type is fixed at creation.
  cost: The slice keeps its old endpoints too.

- id: service-ranges
  kinds: [ServiceCIDR.networking.k8s.io]
  paths: [spec.cidrs]
  unless: value != null && size(oldValue) == 1 && size(value) == 2 && value[0] == oldValue[0]
  condition: unless a second family is appended
  reason: A ServiceCIDR's ranges are fixed; it can only gain a second family.

- id: address-parent
  kinds: [IPAddress.networking.k8s.io]
  paths: [spec.parentRef]
  reason: What an IPAddress belongs to is fixed at creation.

- id: device-claim
  kinds: [ResourceClaim.resource.k8s.io, ResourceClaimTemplate.resource.k8s.io]
  paths: [spec]
  reason: The spec of a device claim or claim template is fixed at creation.

- id: device-slice
  kinds: [ResourceSlice.resource.k8s.io]
  paths: [spec.driver, spec.nodeName, spec.pool.name]
  also: [spec.allNodes, spec.nodeSelector, spec.perDeviceNodeSelection]
  reason: A ResourceSlice's driver, node and pool are fixed at creation.

- id: candidate-lease
  kinds: [LeaseCandidate.coordination.k8s.io]
  paths: [spec.leaseName]
  since: "1.31"
  reason: The lease that a candidate stands for is fixed at creation.

- id: signing-request
  kinds: [CertificateSigningRequest.certificates.k8s.io]
  paths: [spec.request, spec.signerName, spec.usages, spec.expirationSeconds]
  effect: ignored
  reason: The server keeps a signing request as it was created.

- id: definition-identity
  kinds: [CustomResourceDefinition.apiextensions.k8s.io]
  paths: [spec.scope, spec.names.kind]
  unless: oldSelf.?status.?conditions.orValue([]).exists(state, state.type == 'Established' && state.status == 'False')
  condition: once the CRD is established
  also: [spec.names.listKind, spec.names.singular]
  reason: A CRD's scope and kind are fixed once it is established.

- id: definition-stored-versions
  kinds: [CustomResourceDefinition.apiextensions.k8s.io]
  paths: [spec.versions]
  unless: oldSelf.?status.?storedVersions.orValue([]).all(stored, value.exists(version, version.name == stored))
  condition: removing a version that objects are stored in
  report: keys
  reason: A version cannot go while status.storedVersions lists it; migrate the stored objects first.
  cost: The CRD keeps its old versions and schemas.

- id: server-metadata
  kinds: ["*"]
  paths: [metadata.uid, metadata.resourceVersion]
  when: value != null && oldValue != null
  condition: if the manifest sets it
  effect: stale
  reason: The manifest carries the uid or resourceVersion of another object or an earlier state; remove it.

- id: deletion-metadata
  kinds: ["*"]
  paths: [metadata.deletionTimestamp, metadata.deletionGracePeriodSeconds]
  when: value != null && oldValue == null
  condition: if the manifest sets it
  effect: stale
  reason: Only a delete request sets this; remove it from the manifest.

- id: finalizer-while-deleting
  kinds: ["*"]
  paths: [metadata.finalizers]
  when: has(oldSelf.metadata.deletionTimestamp) && value != null && value.exists(name, oldValue == null || !(name in oldValue))
  condition: adding one while the object is being deleted
  reason: An object that is being deleted cannot gain finalizers.
