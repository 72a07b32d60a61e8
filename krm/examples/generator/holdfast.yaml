apiVersion: holdfast/v1
kind: Policy
metadata:
  name: holdfast
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: holdfast
spec:
  kustomization: ../shop
  live: ../shop/snapshot.yaml # without this key, holdfast reads the cluster
  onChange: pin
