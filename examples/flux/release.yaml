apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: app
  namespace: shop
spec:
  interval: 10m
  chart:
    spec:
      chart: ./examples/shop
      sourceRef:
        kind: GitRepository
        name: shop
  values:
    image: example.com/shop:2.0
    # The claims were made with the class `local`.
    storageClass: fast
