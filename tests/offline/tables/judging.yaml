- name: a claim's class is fixed
  of: claim
  after: {spec.storageClassName: fast}
  verdict: immutable
  findings: [claim-storage-class spec.storageClassName]

- name: a claim with no class can get one
  of: claim
  before: {spec.storageClassName: null}
  after: {spec.storageClassName: fast}
  verdict: accepted
  findings: []

- name: a bound claim grows if its class allows it
  of: claim
  beside: [elastic-class]
  stored: &bound {spec.volumeName: disk, status: {phase: Bound, capacity: {storage: 1Gi}}}
  after: &larger {spec.resources.requests.storage: 2Gi}
  verdict: accepted

- name: a bound claim does not grow otherwise
  of: claim
  beside: [rigid-class]
  stored: *bound
  after: *larger
  verdict: immutable
  findings: [claim-growth spec.resources.requests.storage]

- name: a pending claim does not grow
  of: claim
  beside: [elastic-class]
  stored: {status.phase: Pending}
  after: *larger
  verdict: immutable
  findings: [claim-unbound spec.resources.requests.storage]

- name: a Deployment's image can change
  of: deployment
  after: &image {"spec.template.spec.containers[0].image": "shop:2"}
  verdict: accepted

- name: a Job's image cannot
  of: job
  after: *image
  verdict: immutable
  findings: ["job-template spec.template.spec.containers[0].image"]

- name: a selector that misses its own pods is refused afresh too
  of: deployment
  after: {spec.selector.matchLabels.app: other}
  verdict: invalid

- name: a history limit is fixed up to 1.32
  of: stateful-set
  version: "1.32"
  after: {spec.revisionHistoryLimit: 3}
  verdict: immutable
  findings: [statefulset-history-limit spec.revisionHistoryLimit]

- name: a history limit is free from 1.33
  of: stateful-set
  version: "1.33"
  after: {spec.revisionHistoryLimit: 3}
  verdict: accepted

- name: a ConfigMap can change while it is being made immutable
  of: settings
  before: {immutable: null}
  after: {immutable: true, data.mode: new}
  verdict: accepted

- name: an immutable ConfigMap stays so
  of: settings
  after: {immutable: false}
  verdict: immutable
  findings: [frozen-flag immutable]

- name: two renders alone show a changed role
  of: binding
  previousOnly: true
  after: {roleRef.name: edit}
  verdict: immutable
  findings: [binding-role roleRef]
