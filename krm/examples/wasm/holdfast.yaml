apiVersion: holdfast/v1
kind: Policy
metadata:
  name: holdfast
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: ../../../wasm/pkg/holdfast-wasm.js
spec:
  onChange: pin
