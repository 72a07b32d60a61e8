- name: the policy's onChange counts without a flag
  of: job
  policy: {onChange: recreate}
  after: &image {"spec.template.spec.containers[0].image": "shop:2"}
  verdict: immutable
  action: recreate

- name: the flag beats the policy's onChange
  of: job
  flag: pin
  policy: {onChange: recreate}
  after: *image
  verdict: immutable
  action: pin

- name: the annotation beats the flag, and alone it gets no mark
  of: job
  flag: pin
  before: &annotated {metadata.annotations: {holdfast/on-change: recreate}}
  after: *image
  verdict: immutable
  action: abort

- name: the annotation beats the policy's onChange
  of: job
  policy: {onChange: recreate}
  before: {metadata.annotations: {holdfast/on-change: pin}}
  after: *image
  verdict: immutable
  action: pin

- name: an explicit abort in the policy beats the annotation, as the flag does
  of: job
  policy: {onChange: abort}
  before: *annotated
  after: *image
  verdict: immutable
  action: abort

- name: the first rule that matches beats a closer one and the annotation
  of: job
  policy: {rules: [{match: {name: "mig*"}, onChange: pin}, {match: {kind: Job, name: migrate}, onChange: abort}]}
  before: *annotated
  after: *image
  verdict: immutable
  action: pin

- name: a rule's field can stand for any item
  of: job
  policy: {rules: [{match: {field: "spec.template.spec.containers[*].image"}, onChange: pin}]}
  after: *image
  verdict: immutable
  action: pin

- name: one field's abort beats another's recreate
  of: stateful-set
  flag: recreate
  policy: {rules: [{match: {field: spec.serviceName}, onChange: abort}]}
  after: &two {spec.serviceName: other, spec.podManagementPolicy: Parallel}
  verdict: immutable
  action: abort

- name: one field's recreate beats another's pin, which the replacement keeps
  of: stateful-set
  flag: recreate
  policy: {rules: [{match: {field: spec.serviceName}, onChange: pin}]}
  after: *two
  verdict: immutable
  action: recreate
  edited: {spec.serviceName: db, spec.podManagementPolicy: Parallel}

- name: a policy does nothing to an object with no conflict
  of: deployment
  flag: recreate
  after: *image
  verdict: accepted
  action: none
