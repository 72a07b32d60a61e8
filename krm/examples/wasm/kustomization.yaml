# The WASM build as a transformer. Run scripts/build-wasm first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../shop
transformers:
  - holdfast.yaml
