- name: the wanted value is recorded, and other changes go through
  of: claim
  flag: pin
  after: {spec.storageClassName: fast, metadata.labels.team: sales}
  verdict: immutable
  action: pin
  edited:
    spec.storageClassName: slow
    metadata.labels.team: sales
    metadata.annotations["holdfast/pinned"]: '{"spec.storageClassName":"fast"}'

- name: a class that the cluster chose is left out, not written
  of: claim
  flag: pin
  before: {spec.storageClassName: null}
  stored: {spec.storageClassName: standard}
  after: {spec.storageClassName: fast}
  verdict: immutable
  action: pin
  edited: {spec.storageClassName: null}

- name: a dropped field comes back
  of: stateful-set
  flag: pin
  before: {spec.podManagementPolicy: Parallel}
  after: {spec.podManagementPolicy: null, spec.replicas: 3}
  verdict: immutable
  action: pin
  edited: {spec.podManagementPolicy: Parallel, spec.replicas: 3}

- name: the pods get the labels of a pinned selector, and keep their others
  of: deployment
  flag: pin
  after: {spec.selector.matchLabels: {name: web}, spec.template.metadata.labels: {name: web}}
  verdict: immutable
  action: pin
  edited: {spec.selector.matchLabels: {app: web}, spec.template.metadata.labels: {app: web, name: web}}

- name: an immutable ConfigMap gains no key
  of: settings
  flag: pin
  after: {data: {mode: new, extra: added}}
  verdict: immutable
  action: pin
  edited: {data: {mode: old}}

- name: only the fixed field of a custom resource is pinned
  of: store
  flag: pin
  beside: [store-definition]
  stored: {spec.tier: basic}
  after: {spec.region: south, spec.size: 2}
  verdict: immutable
  action: pin
  edited: {spec: {region: north, size: 2}}

- name: an invalid manifest is not pinned
  of: deployment
  flag: pin
  after: {spec.selector.matchLabels.app: other}
  verdict: invalid
  action: abort
