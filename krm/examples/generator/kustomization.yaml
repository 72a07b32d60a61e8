# holdfast as a generator, which builds ../shop itself and so sees final names. Add nothing else here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generators:
  - holdfast.yaml
