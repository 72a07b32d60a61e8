# holdfast as a transformer: the last one of the top overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../shop
transformers:
  - holdfast.yaml
