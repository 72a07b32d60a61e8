# After `holdfast install helm`, in this folder:
#   helmfile sync
#   helmfile sync --set storageClass=replicated
helmBinary: ./helm-holdfast
helmDefaults:
  syncArgs: [--on-change=pin]
releases:
  - name: app
    namespace: shop
    chart: ../shop
    values:
      - storageClass: local
