- name: a dropped field goes back to its default
  of: stateful-set
  before: {spec.podManagementPolicy: Parallel}
  after: &dropped {spec.podManagementPolicy: null}
  verdict: immutable
  findings: &policy [statefulset-identity spec.podManagementPolicy]

- name: dropping the default changes nothing
  of: stateful-set
  before: {spec.podManagementPolicy: OrderedReady}
  after: *dropped
  verdict: accepted

- name: spelling the default changes nothing
  of: claim
  stored: {spec.volumeMode: Filesystem}
  after: {spec.volumeMode: Filesystem}
  verdict: accepted

- name: a field that the applier never sent stays
  of: stateful-set
  stored: {spec.podManagementPolicy: Parallel}
  after: {spec.replicas: 2}
  verdict: accepted

- name: Helm's --force takes away a field that it never sent
  of: stateful-set
  appliers: [helm3, helm4]
  replace: true
  stored: {spec.podManagementPolicy: Parallel}
  after: {spec.replicas: 2}
  verdict: immutable
  findings: *policy

- name: quantities are compared by value
  of: claim
  after: {spec.resources.requests.storage: 1024Mi}
  verdict: accepted

- name: an empty address leaves the allocated one
  of: service
  stored: {spec.clusterIP: 10.96.0.7, spec.clusterIPs: [10.96.0.7]}
  after: {spec.clusterIP: ""}
  verdict: accepted

- name: server-side apply leaves a dropped field to its other owner
  of: stateful-set
  appliers: [server]
  before: {spec.podManagementPolicy: Parallel}
  stored: &co-owned
    metadata.managedFields:
      - {manager: kubectl, operation: Apply, fieldsV1: {"f:spec": {"f:podManagementPolicy": {}}}}
      - {manager: operator, operation: Apply, fieldsV1: {"f:spec": {"f:podManagementPolicy": {}}}}
  after: *dropped
  verdict: accepted

- name: a three-way merge removes a dropped field whoever else owns it
  of: stateful-set
  appliers: [client, helm3]
  before: {spec.podManagementPolicy: Parallel}
  stored: *co-owned
  after: *dropped
  verdict: immutable
  findings: *policy

- name: Helm 4 does not take a field from another manager
  of: deployment
  appliers: [helm4]
  before: {spec.replicas: 1}
  stored: &scaled
    spec.replicas: 5
    metadata.managedFields:
      - {manager: helm, operation: Apply, fieldsV1: {"f:spec": {"f:selector": {}}}}
      - {manager: autoscaler, operation: Update, fieldsV1: {"f:spec": {"f:replicas": {}}}}
  verdict: blocked

- name: Helm 4 takes it with --force-conflicts
  of: deployment
  appliers: [helm4]
  forceConflicts: true
  before: {spec.replicas: 1}
  stored: *scaled
  verdict: accepted

- name: Helm 3 sends only what differs between two manifests of a custom resource
  of: store
  appliers: [helm3]
  beside: [store-definition]
  stored: {spec.region: south, spec.tier: basic}
  after: {spec.size: 2}
  verdict: accepted

- name: the other appliers send the custom resource's unchanged fields too
  of: store
  appliers: [client, server]
  beside: [store-definition]
  stored: {spec.region: south, spec.tier: basic}
  after: {spec.size: 2}
  verdict: immutable

- name: a custom resource's dropped field gets its schema's default
  of: store
  beside: [store-definition]
  before: {spec.tier: gold}
  after: {spec.tier: null}
  verdict: immutable

- name: Helm 3 merges a CRD three ways, and so drops a version that was added by hand
  of: store-definition
  appliers: [helm3]
  stored:
    spec.versions: [{name: v1, served: true, storage: false}, {name: v2, served: true, storage: true}]
    status.storedVersions: [v1, v2]
  verdict: immutable

- name: server-side apply refuses a key that is used twice
  of: service
  appliers: [server, helm4]
  after: {spec.ports: [{name: a, port: 80}, {name: b, port: 80, protocol: TCP}]}
  flag: pin
  verdict: invalid
  findings: ["repeated-key spec.ports[1]"]

- name: a TCP and a UDP port have two keys for server-side apply
  of: service
  appliers: [server, helm4]
  after: &twins
    spec.ports: [{name: a, port: 53, protocol: TCP}, {name: b, port: 80}, {name: c, port: 53, protocol: UDP}]
  verdict: accepted

- name: a client cannot order their patch, and no replacement is made for that
  of: service
  appliers: [client, helm3]
  after: *twins
  flag: recreate
  verdict: immutable
  action: abort
  findings: ["repeated-key spec.ports[2]"]

- name: a dual-stack Service that lists one family is not replaced, since it would get the second again
  of: service
  before: {spec.ipFamilyPolicy: RequireDualStack, spec.ipFamilies: [IPv4]}
  stored: {spec.ipFamilies: [IPv4, IPv6]}
  flag: recreate
  verdict: immutable
  action: abort
  findings: [service-second-family spec.ipFamilies]
