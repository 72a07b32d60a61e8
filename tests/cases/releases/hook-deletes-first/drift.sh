#!/bin/sh
# Run after before.yaml is applied. NAMESPACE, when set, overrides the context's namespace.
set -eu
k() { kubectl ${NAMESPACE:+--namespace "$NAMESPACE"} "$@"; }
# There is no kubelet, so this stands in for the hook's pod, for a limited time.
(
  k wait --for=create --timeout=60s job/drop-class
  k delete storageclass premium
  for _ in $(seq 120); do
    pod=$(k get pod -l job-name=drop-class -o name)
    [ -z "$pod" ] || break
    sleep 0.5
  done
  k patch "$pod" --subresource status --type merge -p '{"status":{"phase":"Succeeded"}}'
) >/dev/null 2>&1 &
