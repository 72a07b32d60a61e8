image:
  # Required: where you have pushed the image of krm/Dockerfile.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# Let every upgrade and deletion pass, and give a refusal as a warning.
warnOnly: false

# The `spec` of a holdfast policy. The gate reads `consent`, `skip`, rules with `skip: true`, and `immutable`.
policy: {}

tls:
  # A Secret of type kubernetes.io/tls for <release name>.<namespace>.svc, and the PEM of its authority.
  # Without them, cert-manager makes the certificate if the cluster has it. Else the chart makes one for ten years.
  secretName: ""
  caBundle: ""
  # A cert-manager issuer, as {kind, name}. The default is a self-signed authority of the chart's own.
  issuerRef: {}
  # The PEM of the authority of the API server's client certificate, if it shows one to webhooks.
  clientCA: ""

webhook:
  # The secret in the webhook's path, by which the gate knows the API server: 32 or more lower-case letters and digits.
  # Without it the chart makes one, and keeps it by `lookup`. Give one where that finds nothing, as under Argo CD.
  token: ""
  timeoutSeconds: 10
  # The release's own namespace always is.
  exemptNamespaces: []
  # Add configmaps where HELM_DRIVER=configmap.
  resources: [secrets]

rbac:
  # Custom kinds that your charts hold, as {apiGroups, resources}. Those that the gate may not read pass unchecked.
  extraResources: []
  # Lets the gate ask the server by dry runs. RBAC knows no dry run, so this grants real writes.
  dryRuns: false

networkPolicy:
  # If given, only these peers reach the gate: the API server's addresses, and Prometheus.
  from: []

metrics:
  # For the Prometheus Operator. The Service has the prometheus.io annotations anyway.
  serviceMonitor: false

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
