# Common ways for an object to be invalid, so that a typo is not taken for an immutable change when no dry run is
# made. A row is checked where one of its fields changes, unless the live object breaks it too.
#
#   types      struct names of ../schema/builtin.txt
#   fields     the fields that the row is about; the first one is reported
#   holds      CEL over self, the struct with its defaults and without zero values
#   exclusive  true if a merge can break the row by keeping something that the manifest does not have
#   together   true if a placeholder in any of the fields can make it hold, and not just one in the first
#   entrywise  true if the row is about each entry of a map alone, so that those that stay need no evaluation

- id: strategy-options
  types: [apps.DeploymentStrategy, apps.StatefulSetUpdateStrategy]
  fields: [rollingUpdate, type]
  holds: "!has(self.rollingUpdate) || self.?type.orValue('RollingUpdate') == 'RollingUpdate'"
  exclusive: true
  reason: rollingUpdate goes only with the type RollingUpdate.

- id: probe-handler
  types: [core.Probe, core.LifecycleHandler]
  fields: [exec, httpGet, tcpSocket, grpc, sleep]
  holds: size(self.filter(key, key in ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'])) == 1
  exclusive: true
  reason: A probe or hook has exactly one handler.

- id: volume-one-source
  types: [core.Volume]
  fields: ["*"]
  holds: size(self.filter(key, key != 'name')) <= 1
  exclusive: true
  reason: A volume has one source.

- id: persistent-volume-one-source
  types: [core.PersistentVolumeSpec]
  fields: ["*"]
  holds: >-
    size(self.filter(key, !(key in ['capacity', 'accessModes', 'claimRef', 'persistentVolumeReclaimPolicy',
      'storageClassName', 'mountOptions', 'volumeMode', 'nodeAffinity', 'volumeAttributesClassName']))) == 1
  exclusive: true
  reason: A volume has exactly one source.

- id: variable-one-source
  types: [core.EnvVar]
  fields: [valueFrom, value]
  holds: "!has(self.valueFrom) || (!has(self.value) && size(self.valueFrom) <= 1)"
  exclusive: true
  reason: A variable has a value or one source, not both.

- id: budget-one-bound
  types: [policy.PodDisruptionBudgetSpec]
  fields: [minAvailable, maxUnavailable]
  holds: "!has(self.minAvailable) || !has(self.maxUnavailable)"
  exclusive: true
  reason: A budget has minAvailable or maxUnavailable, not both.

- id: port-names
  types: [core.ServiceSpec]
  fields: [ports]
  holds: >-
    size(self.?ports.orValue([])) < 2 ||
    (self.ports.all(port, has(port.name)) && size(self.ports.map(port, port.name).distinct()) == size(self.ports))
  exclusive: true
  reason: Each of a Service's ports needs a name of its own.

- id: container-port-names
  types: [core.Container]
  fields: [ports]
  holds: cel.bind(names, self.?ports.orValue([]).map(port, has(port.name), port.name), size(names.distinct()) == size(names))
  exclusive: true
  reason: A container's ports cannot share a name.

- id: data-keys-once
  types: [core.ConfigMap]
  fields: [data, binaryData]
  holds: self.?binaryData.orValue({}).all(key, !(key in self.?data.orValue({})))
  exclusive: true
  reason: A key is in data or in binaryData, not both.

- id: selector-required
  types: [apps.DeploymentSpec, apps.DaemonSetSpec, apps.ReplicaSetSpec, apps.StatefulSetSpec]
  fields: [selector]
  holds: size(self.?selector.orValue({})) > 0
  reason: A workload needs a selector.

- id: selector-matches-template
  types: [apps.DeploymentSpec, apps.DaemonSetSpec, apps.ReplicaSetSpec, apps.StatefulSetSpec, batch.JobSpec]
  fields: [selector, template]
  together: true
  holds: >-
    cel.bind(labels, self.?template.?metadata.?labels.orValue({}),
      self.?selector.?matchLabels.orValue({}).all(key, wanted, labels[?key] == optional.of(wanted)) &&
      self.?selector.?matchExpressions.orValue([]).all(term,
        term.operator == 'Exists' ? term.key in labels :
        term.operator == 'DoesNotExist' ? !(term.key in labels) :
        (term.operator == 'In') == (term.key in labels && labels[term.key] in term.?values.orValue([]))))
  exclusive: true
  reason: The selector does not match the labels of the pod template.

- id: replicas
  types: [apps.DeploymentSpec, apps.ReplicaSetSpec, apps.StatefulSetSpec]
  fields: [replicas]
  holds: self.?replicas.orValue(0) >= 0
  reason: Replicas cannot be negative.

- id: management-policy
  types: [apps.StatefulSetSpec]
  fields: [podManagementPolicy]
  holds: self.podManagementPolicy in ['OrderedReady', 'Parallel']
  reason: The policy is OrderedReady or Parallel.

- id: job-restart-policy
  types: [batch.JobSpec]
  fields: [template]
  holds: self.template.spec.restartPolicy in ['Never', 'OnFailure']
  reason: A Job's pods need the restartPolicy Never or OnFailure.

- id: job-own-selector
  types: [batch.JobSpec]
  fields: [selector, manualSelector]
  holds: self.manualSelector || self.?selector.?matchLabels.orValue({}).all(key, key.endsWith('controller-uid'))
  reason: A Job with a selector of its own needs manualSelector.

- id: job-completion-mode
  types: [batch.JobSpec]
  fields: [completionMode, completions, backoffLimitPerIndex, successPolicy]
  holds: >-
    self.completionMode == 'Indexed' ? has(self.completions) :
    self.completionMode == 'NonIndexed' && !has(self.backoffLimitPerIndex) && !has(self.successPolicy)
  reason: The mode is NonIndexed, or Indexed with completions; limits per index and success policies need Indexed.

- id: containers-required
  types: [core.PodSpec]
  fields: [containers]
  holds: has(self.containers)
  reason: A pod needs a container.

- id: mounts-have-volumes
  types: [batch.JobSpec, apps.DeploymentSpec, apps.DaemonSetSpec, apps.ReplicaSetSpec]
  fields: [template]
  holds: >-
    self.template.spec.?containers.orValue([]).all(container, container.?volumeMounts.orValue([]).all(mount,
      self.template.spec.?volumes.orValue([]).exists(volume, volume.?name == mount.?name)))
  exclusive: true
  reason: A container mounts a volume that the pod does not have.

- id: container-image
  types: [core.Container]
  fields: [image]
  holds: has(self.image)
  reason: A container needs an image.

- id: container-name
  types: [core.Container]
  fields: [name]
  holds: "!format.dns1123Label().validate(self.?name.orValue('')).hasValue()"
  reason: A container's name is lower-case letters, digits and dashes, 63 at most.

- id: pull-policy
  types: [core.Container]
  fields: [imagePullPolicy]
  holds: self.imagePullPolicy in ['Always', 'IfNotPresent', 'Never']
  reason: The pull policy is Always, IfNotPresent or Never.

- id: label-syntax
  types: [meta.ObjectMeta]
  fields: [labels]
  entrywise: true
  holds: >-
    self.?labels.orValue({}).all(key, value,
      !format.qualifiedName().validate(key).hasValue() && !format.labelValue().validate(value).hasValue())
  reason: A label's name and value are letters, digits, dashes, dots and underscores, 63 at most.

- id: service-type
  types: [core.ServiceSpec]
  fields: [type]
  holds: self.type in ['ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName']
  reason: The type is ClusterIP, NodePort, LoadBalancer or ExternalName.

- id: service-address-syntax
  types: [core.ServiceSpec]
  fields: [clusterIP, type]
  holds: >-
    !has(self.clusterIP) || (self.type != 'ExternalName' &&
      (self.clusterIP == 'None' ? self.type == 'ClusterIP' : isIP(self.clusterIP)))
  reason: The address is an IP, or None for the type ClusterIP; an ExternalName has none.

- id: ports-required
  types: [core.ServiceSpec]
  fields: [ports]
  holds: has(self.ports) || self.type == 'ExternalName' || self.?clusterIP.orValue('') == 'None' || 'None' in self.?clusterIPs.orValue([])
  exclusive: true
  reason: A Service needs a port, unless it is headless or an ExternalName.

- id: port-range
  types: [core.ServicePort]
  fields: [port]
  holds: self.?port.orValue(0) > 0 && self.port < 65536
  reason: A port is between 1 and 65535.

- id: access-modes
  types: [core.PersistentVolumeClaimSpec, core.PersistentVolumeSpec]
  fields: [accessModes]
  holds: >-
    has(self.accessModes) && (self.accessModes == ['ReadWriteOncePod'] ||
      self.accessModes.all(mode, mode in ['ReadWriteOnce', 'ReadOnlyMany', 'ReadWriteMany']))
  reason: Access modes are ReadWriteOnce, ReadOnlyMany and ReadWriteMany, or ReadWriteOncePod alone.

- id: volume-mode
  types: [core.PersistentVolumeClaimSpec, core.PersistentVolumeSpec]
  fields: [volumeMode]
  holds: self.volumeMode in ['Filesystem', 'Block']
  reason: The volume mode is Filesystem or Block.

- id: claim-size
  types: [core.PersistentVolumeClaimSpec]
  fields: [resources]
  holds: quantity(self.?resources.?requests.?storage.orValue('0')).sign() > 0
  reason: A claim needs a size above zero.

- id: class-name
  types: [core.PersistentVolumeClaimSpec]
  fields: [storageClassName]
  holds: self.?storageClassName.orValue('') == '' || !format.dns1123Subdomain().validate(self.storageClassName).hasValue()
  reason: A class name is lower-case letters, digits, dashes and dots.

- id: local-volume-affinity
  types: [core.PersistentVolumeSpec]
  fields: [local, nodeAffinity]
  holds: "!has(self.local) || has(self.nodeAffinity)"
  reason: A local volume needs a node affinity.

- id: secret-keys
  types: [core.Secret]
  fields: [type, data]
  holds: >-
    {
      'kubernetes.io/tls': ['tls.crt', 'tls.key'],
      'kubernetes.io/dockerconfigjson': ['.dockerconfigjson'],
      'kubernetes.io/dockercfg': ['.dockercfg'],
      'kubernetes.io/ssh-auth': ['ssh-privatekey']
    }[?self.type].orValue([]).all(key, key in self.?data.orValue({})) &&
    (self.type != 'kubernetes.io/basic-auth' || ['username', 'password'].exists(key, key in self.?data.orValue({})))
  reason: The Secret lacks a key that its type requires.

- id: data-key-syntax
  types: [core.Secret, core.ConfigMap]
  fields: [data]
  holds: self.?data.orValue({}).all(key, key.matches('^[-._a-zA-Z0-9]+$'))
  reason: A key is letters, digits, dashes, dots and underscores.

- id: role-kind
  types: [rbac.RoleBinding, rbac.ClusterRoleBinding]
  fields: [roleRef]
  holds: >-
    has(self.roleRef.name) && self.roleRef.apiGroup == 'rbac.authorization.k8s.io' &&
    self.roleRef.?kind.orValue('') in (self.kind == 'RoleBinding' ? ['Role', 'ClusterRole'] : ['ClusterRole'])
  reason: A binding names a ClusterRole or, if it is a RoleBinding, a Role.

- id: class-options
  types: [storage.StorageClass]
  fields: [reclaimPolicy, volumeBindingMode, provisioner]
  holds: >-
    has(self.provisioner) && self.reclaimPolicy in ['Delete', 'Retain', ''] &&
    self.volumeBindingMode in ['Immediate', 'WaitForFirstConsumer']
  reason: A StorageClass needs a provisioner, reclaims by Delete or Retain, and binds Immediate or WaitForFirstConsumer.

- id: priority-range
  types: [scheduling.PriorityClass]
  fields: [value]
  holds: self.?value.orValue(0) <= 1000000000
  reason: A priority is at most 1000000000.

- id: quota-scope-resources
  types: [core.ResourceQuotaSpec]
  fields: [scopes, hard]
  holds: >-
    self.?scopes.orValue([]).all(scope, scope == 'VolumeAttributesClass' || self.?hard.orValue({}).all(name,
      name == 'pods' || name.contains('/') || (scope != 'BestEffort' && name.matches('(^|\\.)(cpu|memory)$'))))
  reason: A quota with scopes counts only pods and, unless the scope is BestEffort, their cpu and memory.

- id: slice-addresses
  types: [discovery.EndpointSlice]
  fields: [addressType, endpoints]
  holds: >-
    self.addressType == 'FQDN' || self.?endpoints.orValue([]).all(endpoint, endpoint.addresses.all(address,
      isIP(address) && 'IPv' + string(ip(address).family()) == self.addressType))
  reason: The endpoints' addresses are not of the slice's address type.

- id: definition-scope
  types: [apiextensions.DefinitionSpec]
  fields: [scope]
  holds: self.?scope.orValue('') in ['Namespaced', 'Cluster']
  reason: The scope is Namespaced or Cluster.

- id: schedule
  types: [batch.CronJobSpec]
  fields: [schedule]
  holds: self.?schedule.orValue('').matches('^\\s*(@.*|(CRON_)?TZ=.*|\\S+(\\s+\\S+){4})\\s*$')
  reason: A schedule has five fields.
