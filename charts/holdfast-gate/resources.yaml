# What the gate may read: the built-in kinds that charts hold, and those that tell what a delete takes along.
# Helm's records are Secrets.
- apiGroups: [""]
  resources: [configmaps, endpoints, limitranges, namespaces, persistentvolumeclaims, persistentvolumes, pods,
    replicationcontrollers, resourcequotas, secrets, serviceaccounts, services]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings,
    validatingwebhookconfigurations]
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
- {apiGroups: [batch], resources: [cronjobs, jobs]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses]}
- {apiGroups: [policy], resources: [poddisruptionbudgets]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles, rolebindings, roles]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses]}
